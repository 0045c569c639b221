# make e2e RUN=regexp picks tests; make bench RUN=regexp picks benchmarks.
RUN ?= .
TESTFLAGS ?=
# For make chaos and make fuzz.
TURNS ?= 10000
REAL_TURNS ?= 300
SESSIONS ?= 100
SEED ?= 1
# A count, since Go may report the end of a time such as 10s as a failure.
FUZZTIME ?= 10000x

isolate = '$(CURDIR)/scripts/isolate'
# Tests named *AsRoot* have a pass of their own, unless RUN names others.
root_run = $(if $(filter .,$(RUN)),AsRoot,$(if $(findstring AsRoot,$(RUN)),$(RUN)))
# The old releases are large, so they are installed only for tests named *Release*.
with_releases = $(if $(filter .,$(RUN))$(findstring Release,$(RUN)),releases)
# So is OpenClaw, for tests named *OpenClaw*.
with_openclaw = $(if $(filter .,$(RUN))$(findstring OpenClaw,$(RUN)),openclaw)
# e2e is a module of its own, so that users of the library do not inherit what it needs.
e2e = go -C e2e test -tags e2e -count=1 -timeout=60m $(TESTFLAGS)
golangci = run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0 run
npm_install = npm ls >/dev/null 2>&1 || npm ci --no-audit --no-fund

.PHONY: build dist installs test lint e2e bench chaos fuzz programs releases openclaw

build:
	CGO_ENABLED=0 go build -trimpath -o bin/pinch ./cmd/pinch

# make dist TARGETS=linux/arm64 picks platforms, and VERSION=v1.2.3 names the release.
dist:
	scripts/dist dist $(TARGETS)

test:
	go test ./...

lint: programs
	e2e/node_modules/.bin/tsc -p e2e
	e2e/node_modules/.bin/oxlint --deny-warnings -D correctness -D suspicious e2e/clients gateway
	go mod tidy -diff
	go -C e2e mod tidy -diff
	go $(golangci) ./...
	go -C e2e $(golangci) ./...

e2e: build programs installs $(with_releases) $(with_openclaw)
	CGO_ENABLED=0 go build -trimpath -o bin/custom-backend ./examples/custom-backend
	$(e2e) -exec "$(isolate)" -run '$(RUN)' -skip AsRoot . example.com/pinch/internal/json5
	$(if $(root_run),$(e2e) -exec "$(isolate) --root" -run '$(root_run)' .)

# OPENCLAW=1 also installs and times two OpenClaw releases.
bench: build programs $(if $(OPENCLAW),openclaw)
	CGO_ENABLED=0 go -C e2e build -trimpath -o ../bin/ ./floor/...
	$(if $(OPENCLAW),scripts/install-openclaw e2e/openclaw/earlier)
	$(e2e) $(if $(OPENCLAW),-tags 'e2e openclaw') -exec "$(isolate)" -run '^$$' -bench '$(RUN)' -benchtime=1x .

chaos: build programs
	$(e2e) -exec "$(isolate) --root" -v -run Chaos . \
		-chaos.turns=$(TURNS) -chaos.real=$(REAL_TURNS) -chaos.sessions=$(SESSIONS) -chaos.seed=$(SEED)

# Go fuzzes one function at a time. As root, it can write its corpus and what it finds.
fuzz:
	@git grep -Eo '^func Fuzz[A-Za-z0-9]+' -- '*_test.go' | grep -E '$(RUN)' | while IFS=': ' read -r file _ name; do \
		echo "$$name in $$file"; \
		go -C "$$(dirname $$file)" test -exec "$(isolate) --root --bare" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) . </dev/null || exit; \
	done

# The pinned CLIs. A link to another checkout's copy is that checkout's to refresh.
programs:
	@cd e2e && { test -L node_modules || $(npm_install); }

# One release on each side of the oldest that each bundled backend accepts.
releases:
	@cd e2e/releases && { $(npm_install); }

openclaw:
	@scripts/install-openclaw e2e/openclaw

# What the tests of installing run: each needs Go, which isolation leaves out.
installs:
	@if [ '$(RUN)' = . ] || echo '$(RUN)' | grep -qE 'Install|(^|\|)Release'; then e2e/installs bin/installs; fi
