package reports

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/verify"
)

const (
	redactedText = "[redacted]"
	// minSecretLength is the length below which a secret would match unrelated text by chance.
	minSecretLength = 4
	// minFragmentLength is the same limit for a fragment of a secret or of its encoding.
	minFragmentLength = 8
	// commonWords are default passwords and settings. Redacting every "postgres" would make a report
	// unreadable, and the positions of the redactions would reveal the password.
	commonWords = "postgres postgresql mysql mariadb redis mongo mongodb rabbit rabbitmq kafka mqdup broker " +
		"guest root admin user test password default true false none null"
)

// Redact removes secrets from the strings that RewriteStrings reaches from pointer.
// Identifiers and the names of the built-in checks are not changed, because the verdict depends on them.
func Redact(pointer any, secrets []string) {
	if len(secrets) == 0 {
		return
	}
	r := newRedactor(secrets)
	RewriteStrings(pointer, func(text string, isIdentifier bool) string {
		if isIdentifier || text == verify.CheckMatchesBaseline || text == verify.CheckAllSettled {
			return text
		}
		return r.redactText(text)
	})
}

// RewriteStrings applies edit to every string reachable from pointer through exported fields. It modifies only the
// value that pointer points to: nested slices, maps and pointers are copied, because other values may share them.
// isIdentifier is true for strings of a named type, such as verdicts, and for fields tagged `redact:"never"`.
func RewriteStrings(pointer any, edit func(text string, isIdentifier bool) string) {
	rewriteValue(reflect.ValueOf(pointer).Elem(), edit, false)
}

func rewriteValue(v reflect.Value, edit func(string, bool) string, isIdentifier bool) {
	rewriteCopy := func(original reflect.Value) reflect.Value {
		copied := reflect.New(original.Type()).Elem()
		copied.Set(original)
		rewriteValue(copied, edit, isIdentifier)
		return copied
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		v.SetString(edit(v.String(), isIdentifier || v.Type() != reflect.TypeFor[string]()))
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if value.CanSet() {
				rewriteValue(value, edit, isIdentifier || field.Tag.Get("redact") == "never")
			}
		}
	case v.IsZero():
	case kind == reflect.Pointer:
		v.Set(rewriteCopy(v.Elem()).Addr())
	case kind == reflect.Interface:
		v.Set(rewriteCopy(v.Elem()))
	case kind == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			rewriteValue(v.Index(i), edit, isIdentifier)
		}
	case kind == reflect.Map:
		copied := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			copied.SetMapIndex(rewriteCopy(key), rewriteCopy(value))
		}
		v.Set(copied)
	}
}

type redactor struct {
	encodings          []string         // redacted wherever they occur
	credentialPatterns []*regexp.Regexp // match short and common secrets only in the position of a password
}

func newRedactor(secrets []string) (r redactor) {
	for _, secret := range secrets {
		switch secret = strings.TrimSpace(secret); {
		case secret == "":
		case len(secret) < minSecretLength || slices.Contains(strings.Fields(commonWords), strings.ToLower(secret)):
			word := regexp.QuoteMeta(strings.ToValidUTF8(secret, "\ufffd"))
			r.credentialPatterns = append(r.credentialPatterns, regexp.MustCompile(`:(`+word+`)@`),
				regexp.MustCompile(`(?i:pass|pwd|secret|token|auth|_key)\w*["']?[\s:=]+["']?(`+word+`)(?:\W|$)`))
		default:
			r.encodings = lo.Uniq(append(r.encodings, listEncodings(secret)...))
		}
	}
	return r
}

// listEncodings returns the forms that secret can take in a URL, a payload, a statement or a log.
func listEncodings(secret string) []string {
	stripQuotes := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	jsonString, _ := json.Marshal(secret) // marshaling a string cannot fail
	encodings := []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret), url.User(secret).String(),
		strings.ReplaceAll(url.QueryEscape(secret), "+", "%20"), stripQuotes(string(jsonString)), stripQuotes(strconv.Quote(secret)),
		stripQuotes(strconv.QuoteToASCII(secret)), strings.ReplaceAll(secret, "'", "''"), strings.ReplaceAll(secret, "/", `\/`),
		format.CollapseSpace(secret), base64.StdEncoding.EncodeToString([]byte(secret)),
	}
	fragments := append(strings.FieldsFunc(secret, func(r rune) bool { return r == '\n' || r == '\r' }), fmt.Sprintf("%x", secret))
	if address, err := url.Parse(secret); err == nil {
		password, _ := address.User.Password()
		fragments = append(fragments, password)
	}
	// Inside a longer base64 value, as in Basic authentication, the secret can have any of three alignments.
	for offset := range 3 {
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			encoded := encoding.EncodeToString(append(make([]byte, offset), secret...))
			fragments = append(fragments, encoded[(offset*8+5)/6:(offset+len(secret))*8/6])
		}
	}
	isTooShort := func(fragment string) bool { return len(strings.TrimSpace(fragment)) < minFragmentLength }
	return append(encodings, slices.DeleteFunc(fragments, isTooShort)...)
}

// redactText marks every match before it replaces any, so that overlapping secrets are removed completely.
// It also removes the prefix or suffix of a secret that was truncated with an ellipsis.
func (r redactor) redactText(text string) string {
	var isSecret []bool
	markRange := func(start, end int) {
		if isSecret == nil && start < end {
			isSecret = make([]bool, len(text))
		}
		for i := start; i < end; i++ {
			isSecret[i] = true
		}
	}
	ellipses := append(findOffsets(text, "…"), findOffsets(text, "...")...)
	for _, encoding := range r.encodings {
		for _, offset := range findOffsets(text, encoding) {
			markRange(offset, offset+len(encoding))
		}
		for _, start := range ellipses {
			end := start + len("…") // both kinds of ellipsis are three bytes long
			markRange(start-measureOverlap(text[:start], encoding), start)
			markRange(end, end+measureOverlap(encoding, text[end:]))
		}
	}
	for _, pattern := range r.credentialPatterns {
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			markRange(match[2], match[3])
		}
	}
	if isSecret == nil {
		return text
	}
	var redacted strings.Builder
	for i := range isSecret {
		if !isSecret[i] {
			redacted.WriteByte(text[i])
		} else if i == 0 || !isSecret[i-1] {
			redacted.WriteString(redactedText)
		}
	}
	return redacted.String()
}

// measureOverlap returns the length of the longest suffix of left that is a prefix of right, or 0 if it is below minSecretLength.
func measureOverlap(left, right string) int {
	if min(len(left), len(right)) < minSecretLength {
		return 0
	}
	left = left[max(0, len(left)-len(right)):]
	for _, offset := range findOffsets(left, right[:minSecretLength]) {
		if strings.HasPrefix(right, left[offset:]) {
			return len(left) - offset
		}
	}
	return 0
}

// findOffsets returns the offset of every occurrence of substring in text, overlapping ones included.
func findOffsets(text, substring string) (offsets []int) {
	for start := 0; ; start++ {
		i := strings.Index(text[start:], substring)
		if i < 0 {
			return offsets
		}
		start += i
		offsets = append(offsets, start)
	}
}
