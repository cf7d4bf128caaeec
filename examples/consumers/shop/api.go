package shop

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"
)

// API is an endpoint of an external service.
type API struct{ url string }

// NewPaymentsAPI returns the endpoint at PAYMENTS_URL that charges a customer.
func NewPaymentsAPI() API { return API{requireEnv("PAYMENTS_URL") + "/charges"} }

// NewMailerAPI returns the endpoint at MAILER_URL that emails a customer.
func NewMailerAPI() API { return API{requireEnv("MAILER_URL") + "/emails"} }

// Post sends e's body, under an Idempotency-Key unless key is empty.
func (a API) Post(ctx context.Context, e Event, key string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url, bytes.NewReader(e.Body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close() // only the status matters
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("POST %s: %s", a.url, response.Status)
	}
	return nil
}
