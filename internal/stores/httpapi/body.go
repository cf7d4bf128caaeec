package httpapi

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/mqdup/mqdup/internal/stores"
)

// readBody returns the body of req as it is recorded. A form becomes a JSON object, so that its fields can be
// addressed and masked, and so that a random multipart boundary does not count as a difference.
func readBody(req *http.Request) (string, error) {
	source := req.Body
	if strings.EqualFold(req.Header.Get("Content-Encoding"), "gzip") {
		var err error
		if source, err = gzip.NewReader(source); err != nil {
			return "", err
		}
	}
	mediaType, params, _ := mime.ParseMediaType(req.Header.Get("Content-Type")) // an invalid type leaves the body unchanged
	if mediaType == "multipart/form-data" {
		return readMultipartForm(multipart.NewReader(source, params["boundary"]))
	}
	body, isVerbatim, err := readValue(source)
	// Some clients send the form content type by default, whatever the body is.
	if isVerbatim && body != "" && mediaType == "application/x-www-form-urlencoded" && !json.Valid([]byte(body)) {
		if form, err := url.ParseQuery(body); err == nil {
			return encodeForm(form), nil
		}
	}
	return body, err
}

// readValue returns the contents of r, or their digest if they exceed maxBodyBytes.
func readValue(r io.Reader) (value string, isVerbatim bool, err error) {
	prefix, err := io.ReadAll(io.LimitReader(r, maxBodyBytes+1))
	if len(prefix) <= maxBodyBytes {
		return string(prefix), true, err
	}
	value, err = computeDigest(io.MultiReader(bytes.NewReader(prefix), r))
	return value, false, err
}

func computeDigest(r io.Reader) (string, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, r)
	return fmt.Sprintf("sha256:%x (%d bytes)", hash.Sum(nil), size), err
}

func readMultipartForm(parts *multipart.Reader) (string, error) {
	form := url.Values{}
	for bufferedBytes := 0; ; {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return encodeForm(form), nil
		} else if err != nil {
			return "", err
		}
		var value string
		if bufferedBytes > maxBodyBytes {
			value, err = computeDigest(part)
		} else {
			value, _, err = readValue(part)
		}
		if err != nil {
			return "", err
		}
		bufferedBytes += len(value)
		form.Add(part.FormName(), value)
	}
}

// encodeForm returns form as a JSON object. A repeated field becomes an array.
func encodeForm(form url.Values) string {
	fields := map[string]any{}
	for name, values := range form {
		for i, value := range values {
			if !utf8.ValidString(value) { // JSON would encode all invalid bytes as U+FFFD
				values[i], _ = computeDigest(strings.NewReader(value))
			}
		}
		fields[name] = values
		if len(values) == 1 {
			fields[name] = values[0]
		}
	}
	return stores.EncodeJSON(fields)
}

// getField returns the value at the dotted path in the JSON object body, or "" if there is none.
func getField(body, path string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(body), &fields) != nil {
		return ""
	}
	value, ok := fields[path]
	if outer, inner, nested := strings.Cut(path, "."); !ok && nested {
		return getField(string(fields[outer]), inner)
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
