package loader

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/scenarios"
)

var guarantees = []string{"at-least-once", "at-most-once"}

// The length is checked separately: a counted repetition in this pattern would add 3 ms to mqdup's startup.
var validStoreName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_-]*$`)

func (l *loader) loadStores(specs orderedMap[storeSpec]) {
	for _, spec := range specs {
		switch name := spec.Key.text; {
		case slices.Contains([]string{brokerName, "env", "instance"}, strings.ToLower(name)):
			l.rejectNode(spec.Key, "a store cannot be named %q, because ${%s.*} is reserved; rename it", name, name)
		case !validStoreName.MatchString(name) || utf8.RuneCountInString(name) > maxStoreNameLength:
			l.rejectNode(spec.Key, "%s is not a valid store name; use up to %d letters, digits, - and _", quote(name), maxStoreNameLength)
		}
		l.Stores = append(l.Stores, l.parseStore(spec.Key.text, spec.Value))
	}
	for i, spec := range specs { // a second pass, because a setup command may reference a later store
		l.Stores[i].Setup = l.parseSetup(spec.Value.Setup.node, l.Stores[i].Type)
	}
}

func (l *loader) parseStore(name string, spec storeSpec) scenarios.Store {
	store := scenarios.Store{
		Server:         l.parseServer(name, spec.origin, spec.Type, spec.serverSpec, storeTypes),
		Name:           name,
		IdempotencyKey: spec.IdempotencyKey,
		Routes:         l.parseRoutes(spec.Routes),
	}
	if n := spec.get("expect"); n != nil {
		store.Guarantee = l.parseChoice(n, spec.Expect, "delivery guarantee", guarantees)
	}
	if _, err := strconv.ParseUint(store.Database, 10, 16); err != nil && store.Type == "redis" && store.Database != "" {
		l.rejectNode(spec.get("database"), "a Redis `database` must be a number; write one such as 0")
	}
	if storeType, _ := findServerType(store.Type); storeType.requiredBroker != "" {
		store.Output = cmp.Or(spec.Name, name)
		switch n := cmp.Or(spec.get("name"), spec.get("type")); {
		case l.Broker.Type != "" && l.Broker.Type != storeType.requiredBroker:
			l.rejectNode(spec.get("type"), "a %s store requires %s; write `type: %s`",
				store.Type, storeType.requiredBroker, getInputKey(l.Broker.Type))
		case store.Output == l.Broker.Input:
			l.rejectNode(n, "this store names the input; specify the %s that the consumer publishes to", store.Type)
		case slices.ContainsFunc(l.Stores, func(other scenarios.Store) bool { return other.Output == store.Output }):
			l.rejectNode(n, "another store already names this %s; remove one of them", store.Type)
		}
	}
	return store
}

func (l *loader) loadIgnore(spec scenarioSpec) {
	for i, pattern := range spec.Ignore {
		if storeName, _, _ := strings.Cut(pattern, "."); storeName != "*" {
			l.requireStore(spec.get("ignore").items[i], storeName)
		}
	}
	l.Ignore = spec.Ignore
}

func (l *loader) listStoreNames() []string {
	return lo.Map(l.Stores, func(store scenarios.Store, _ int) string { return store.Name })
}

// requireStore returns the store with this name, or rejects n, whose text up to the first dot is the unexpanded name.
func (l *loader) requireStore(n *node, name string) scenarios.Store {
	names := l.listStoreNames()
	if i := slices.Index(names, name); i >= 0 {
		return l.Stores[i]
	}
	sourceName, _, _ := strings.Cut(n.text, ".")
	hint := lo.Ternary(len(names) > 0, suggestChoice(sourceName, names), "declare it under `stores`")
	l.rejectNode(n, "unknown store %s; %s", quote(sourceName), hint)
	return scenarios.Store{}
}

// routeWithoutHost excludes a host before the path, which net/http accepts but no call would match.
var routeWithoutHost = regexp.MustCompile(`^([A-Z]+ )?/`)

func (l *loader) parseRoutes(specs []routeSpec) (routes []scenarios.Route) {
	if len(specs) > maxRoutes {
		l.rejectNode(specs[maxRoutes].node, "there are more than %d routes; use wildcards, as in /charges/{id}", maxRoutes)
		return nil
	}
	earlierRoutes := http.NewServeMux()
	for _, spec := range specs {
		route := scenarios.Route{Match: strings.TrimSpace(spec.Match), Status: cmp.Or(spec.Status, http.StatusOK)}
		if fields := strings.Fields(spec.Match); len(fields) == 2 {
			route.Match = strings.ToUpper(fields[0]) + " " + fields[1]
		}
		if l.requireKey(spec.origin, "match", "specify a method and a path, such as POST /charges") {
			switch n := spec.get("match"); {
			case !registerPattern(http.NewServeMux(), route.Match) || !routeWithoutHost.MatchString(route.Match):
				l.rejectNode(n, "%s is not a valid route; write a method and a path, such as POST /charges/{id}", quote(n.text))
			case !registerPattern(earlierRoutes, route.Match):
				l.rejectNode(n, "an earlier route matches the same calls; make one of them more specific")
			}
		}
		l.checkRange(spec.origin, "status", spec.Status, http.StatusOK, 599)
		if spec.Body.node != nil {
			route.Body = l.parseBody(spec.Body.node, responseScope).String()
		}
		if spec.get("effect") != nil {
			route.HasSideEffect = &spec.Effect
		}
		routes = append(routes, route)
	}
	return routes
}

// registerPattern reports whether mux accepts pattern. ServeMux panics on a pattern that is invalid or conflicts with another.
func registerPattern(mux *http.ServeMux, pattern string) (ok bool) {
	defer func() { ok = recover() == nil }()
	mux.Handle(pattern, http.NotFoundHandler())
	return true
}
