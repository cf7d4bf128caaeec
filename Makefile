.PHONY: build demo test lint catalogue generated fuzz bench stability

# `make lint` runs go vet.
GOTEST := go run gotest.tools/gotestsum@v1.13.0 --format pkgname -- -vet=off -timeout 30m
# RACE=1 enables the race detector for these packages, which cover every server and default fault, and for one soak.
# It would double the run time of the other packages.
RACE_PACKAGES = $(shell go list ./internal/... ./test/stability)

# These variables appear in the commands that make prints. To reproduce a run, set them: `make test SAMPLE=...`.
# SAMPLE selects the trials of the examples that have `sample` in examples/catalogue.yaml.
SAMPLE = $(shell git rev-parse HEAD 2>/dev/null || date -u +%F)
# SEED selects the generated handlers.
SEED = $(shell date +%s)
HANDLERS = 1000
# FUZZTIME is the duration for each fuzz target.
FUZZTIME = 1m

build:
	go build -o bin/ ./cmd/mqdup ./examples/consumers

demo: build
	bin/mqdup run scenarios/demo/right.yaml --runtime embedded --out mqdup-out/right
	bin/mqdup run scenarios/demo/wrong.yaml --runtime embedded --out mqdup-out/wrong; test $$? = 1
	@echo "Both verdicts are as expected: the first consumer passes, and the second fails."

test:
	$(GOTEST) $(if $(RACE),-race) $(RACE_PACKAGES)
	$(if $(RACE),$(GOTEST) -race ./test/verdicts -run TestSoakFindsALostUpdate)
	$(GOTEST) $(filter-out $(RACE_PACKAGES) %/examples,$(shell go list ./...))
	$(GOTEST) -parallel 4 ./examples -sample $(SAMPLE)

lint:
	golangci-lint run
	actionlint
	shellcheck .ci/run .ci/tools .ci/testbed .ci/fuzz .ci/test-images/stage .ci/test-images/*.sh
	$(MAKE) -C examples lint

# Checks every claim in the catalogue with all servers in containers, and rewrites the table in docs/patterns.md.
catalogue:
	go test -timeout 4h -count 1 -parallel 3 ./examples -run 'TestCatalogue|TestSoakClaims' -full

# Compares the verdicts on generated handlers with those of a model.
generated:
	go test -timeout 3h -count 1 ./test/verdicts -run Generated -handlers $(HANDLERS) -seed $(SEED)

fuzz:
	.ci/fuzz $(FUZZTIME) ./...

bench: build
	go build -o bin/ ./test/scriptedconsumer
	go run ./bench $(SECTION)

stability:
	go test -timeout 3h -count 1 -parallel 4 -v ./test/stability -embedded 100 -real 20
