package httpapi

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

func FuzzBody(f *testing.F) {
	const form, multipartForm = "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"
	f.Add("a=1&a=%ff&b=<")
	f.Add(`{"a":{"b":1}}`)
	f.Add("--b\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n--b--\r\n")
	f.Fuzz(func(t *testing.T, sent string) {
		for _, contentType := range []string{"", form, multipartForm} {
			recordBody := func(r io.Reader) (string, error) {
				return readBody(&http.Request{Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(r)})
			}
			body, err := recordBody(strings.NewReader(sent))
			split, splitErr := recordBody(iotest.OneByteReader(strings.NewReader(sent)))
			if split != body || (err == nil) != (splitErr == nil) {
				t.Errorf("content type %q: %q, %v in one read, but %q, %v in one-byte reads", contentType, body, err, split, splitErr)
			}
			isVerbatim, isFormJSON := body == sent, contentType != "" && json.Valid([]byte(body))
			if err == nil && len(sent) <= maxBodyBytes && !isVerbatim && !isFormJSON {
				t.Errorf("content type %q: recorded as %q, expected the original body or JSON", contentType, body)
			}
			getField(body, "a.b")
		}
	})
}
