package httpapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

const (
	// injectErrorHeader marks the request that the proxy substitutes for the client's, to make the mock respond with 503.
	injectErrorHeader = "Mqdup-Inject-Error"
	replayedHeader    = "Idempotent-Replayed"

	successBody = `{"id":"${uuid}","status":"succeeded"}`
	failureBody = `{"error":{"message":"the request failed"}}`
	tokenBody   = `{"access_token":"${uuid}","token_type":"Bearer","expires_in":3600}`
)

// api is the mock's behaviour, as the scenario configures it.
type api struct {
	mux    *http.ServeMux
	routes map[string]*route // by pattern; "" is the default
	// The header or the body field that holds the idempotency key. At most one is set.
	keyHeader, keyField string
}

type route scenarios.Route

func newAPI(store scenarios.Store) (*api, error) {
	a := &api{mux: http.NewServeMux(), routes: map[string]*route{"": {Status: http.StatusOK, Body: successBody}}}
	if field, inBody := strings.CutPrefix(store.IdempotencyKey, "body."); inBody {
		a.keyField = field
	} else {
		a.keyHeader = store.IdempotencyKey
	}
	for _, r := range store.Routes {
		if err := a.addRoute(route(r)); err != nil {
			return nil, fmt.Errorf("store %s: route %q: %w", store.Name, r.Match, err)
		}
	}
	return a, nil
}

func (a *api) addRoute(r route) (err error) {
	r.Status = cmp.Or(r.Status, http.StatusOK)
	switch {
	case r.Status < http.StatusOK || r.Status > 599:
		return fmt.Errorf("status %d must be from 200 to 599", r.Status)
	case r.Status == http.StatusNoContent || r.Status == http.StatusNotModified:
		r.Body = ""
	case r.Status >= http.StatusBadRequest:
		r.Body = cmp.Or(r.Body, failureBody)
	default:
		r.Body = cmp.Or(r.Body, successBody)
	}
	defer func() {
		if p := recover(); p != nil { // ServeMux panics on an invalid pattern; its message includes source locations
			reason := fmt.Sprint(p)
			if _, conflict, ok := strings.Cut(reason, ":\n"); ok {
				reason, _, _ = strings.Cut(conflict, "\n")
			}
			err = fmt.Errorf("%s; write each route once, like `POST /charges/{id}/refunds`", reason)
		}
	}()
	a.mux.Handle(r.Match, http.NotFoundHandler())
	a.routes[r.Match] = &r
	return nil
}

// matchRoute uses the mux only to find the pattern, so a path such as //charges is served and not redirected.
func (a *api) matchRoute(req *http.Request, body string) *route {
	_, pattern := a.mux.Handler(req)
	r := cmp.Or(a.routes[pattern], a.routes[""])
	if r.HasSideEffect != nil || !isTokenRequest(req, body) {
		return r
	}
	tokenRoute := *r
	tokenRoute.HasSideEffect = new(false)
	if r.Body == successBody {
		tokenRoute.Body = tokenBody
	}
	return &tokenRoute
}

// isTokenRequest detects an OAuth 2 token request, which every new instance sends and which has no side effect.
func isTokenRequest(req *http.Request, body string) bool {
	const grant = "grant_type"
	return req.URL.Query().Has(grant) || strings.Contains(body, grant) && getField(body, grant) != ""
}

func (r *route) hasSideEffect(method string) bool {
	if r.HasSideEffect != nil {
		return *r.HasSideEffect
	}
	return r.Status < http.StatusBadRequest && method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions
}

// serveRequest responds to req, and records it in calls if it has a side effect.
func (a *api) serveRequest(w http.ResponseWriter, req *http.Request, calls *callLog) {
	if req.Header.Get(injectErrorHeader) != "" {
		response{route: &route{Status: http.StatusServiceUnavailable, Body: failureBody}}.writeTo(w)
		return
	}
	body, err := readBody(req)
	if err != nil { // a truncated request has no side effect
		response{route: &route{Status: http.StatusBadRequest, Body: failureBody}}.writeTo(w)
		return
	}
	res := response{a.matchRoute(req, body), uuid.New()}
	if res.route.hasSideEffect(req.Method) {
		key := req.Header.Get(a.keyHeader)
		if a.keyField != "" {
			key = getField(body, a.keyField)
		}
		if original, replayed := calls.recordCall(snapshot.Row{req.Method, unescapeTarget(req.URL), body, key}, key, res); replayed {
			res = original
			w.Header().Set(replayedHeader, "true")
		}
	}
	res.writeTo(w)
}

// unescapeTarget returns the path and query of u, unescaped so that timestamps in them can be masked.
func unescapeTarget(u *url.URL) string {
	plain, _ := url.PathUnescape(u.RequestURI()) // "" if an escape is invalid
	return cmp.Or(plain, u.RequestURI())
}

// response holds what is needed to write the same response again, including its UUIDs.
type response struct {
	route *route
	seed  uuid.UUID
}

func (r response) writeTo(w http.ResponseWriter) {
	parts := strings.Split(r.route.Body, "${uuid}")
	for i := range len(parts) - 1 {
		parts[i] += uuid.NewHash(sha256.New(), r.seed, []byte(strconv.Itoa(i)), 4).String()
	}
	body := strings.Join(parts, "")
	if json.Valid([]byte(body)) {
		w.Header().Set("Content-Type", "application/json")
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(r.route.Status)
	_, _ = io.WriteString(w, body) // fails only if the client has disconnected
}

var (
	wordSegment    = regexp.MustCompile(`^[A-Za-z][a-z]+([-_.:A-Z][a-z]+)*$`)
	versionSegment = regexp.MustCompile(`^v\d{1,2}(\.\d)?$`)
	labelPart      = regexp.MustCompile(`[a-z0-9]+`)
)

// buildStatement returns the statement and label of a call. The route's pattern, if any, determines which segments of
// path are ids. Any other segment is an id if it is not a word or if it follows a plural, as in /wallets/ada.
func buildStatement(method, path, pattern string) (statement, label string) {
	_, pattern, _ = strings.Cut(pattern, "/")
	patternSegments := strings.Split(pattern, "/")
	segments := strings.Split(strings.TrimPrefix(path, "/"), "/")
	labelSuffix, previous := "", ""
	for i, segment := range segments {
		isID := !wordSegment.MatchString(segment) || strings.HasSuffix(previous, "s")
		if i < len(patternSegments) && patternSegments[i] != "" && !strings.HasSuffix(patternSegments[i], "...}") {
			isID = patternSegments[i][0] == '{'
		}
		switch {
		case segment == "" || versionSegment.MatchString(segment):
		case isID:
			segments[i] = "*"
		default:
			labelSuffix = "-" + segment
		}
		previous = segments[i]
	}
	label = strings.Join(labelPart.FindAllString(strings.ToLower(method+labelSuffix), -1), "-")
	return method + " /" + strings.Join(segments, "/"), label
}
