# make              builds the programs into bin/
# make install      installs Keelson under PREFIX, and make uninstall removes it
# make dist         writes archives and packages for PLATFORMS into DIST
# make demo         builds a cluster in the lab, cuts its power and watches it return
# make test         runs the unit tests and the core lab scenarios
# make e2e-all      runs every lab scenario, or those that RUN matches
# make bench        times Keelson beside kubeadm, RUNS times each
# make scale        measures Keelson at two sizes of each kind of load
# make chaos        puts HOSTS hosts through FAULTS random faults, from SEED
# make conformance  runs upstream's conformance tests, or those that RUN matches
# make fuzz         fuzzes each parser for FUZZTIME
# make lint         checks formatting, vets and lints

# Everything is compiled with the same flags, so that the targets share Go's build cache.
export CGO_ENABLED := 0
override GOFLAGS := $(sort $(GOFLAGS) -trimpath -buildvcs=false)
export GOFLAGS

# The version is the node image's tag, so different sources must not share one.
ifndef VERSION
SHA256 := $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)
VERSION := v0.1.0-$(shell find go.mod go.sum assets cmd internal pkg -name testdata -prune -o -type f ! -name '*_test.go' -print \
	| LC_ALL=C sort | xargs $(SHA256) | $(SHA256) | cut -c1-12)
endif

PREFIX ?= /usr/local
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
export PREFIX DESTDIR DIST
RUN ?= .
RUNS ?= 5
HOSTS ?= 4
FAULTS ?= 100
FUZZTIME ?= 30s
BIN := bin
STAMP := -ldflags '-s -w -X keelson.dev/keelson/internal/version.Version=$(VERSION)'
CORE := ^(TestCluster|TestPowerCuts|TestMistakes|TestGrowAndShrink|TestChaos)$$

# The lab needs root, and root needs to find both Go and its own tools.
export PATH := $(PATH):/usr/sbin:/sbin
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo env "PATH=$$PATH")

.PHONY: all programs install uninstall dist demo test unit e2e-core e2e-all bench scale chaos conformance fuzz lint lab-ready clean

# go build leaves a program alone when it is up to date.
all: programs
	go build -ldflags '-s -w' -o bin/ ./e2e/lab/cmd/lab

programs:
	go build $(STAMP) -o $(BIN)/ ./cmd/bootstrap ./cmd/checkpointer ./cmd/baton ./cmd/proxy ./cmd/controller

# This sets the shell's root, and sudo if the caller cannot write there.
IN_PREFIX = case $$PREFIX in /*) ;; *) echo "PREFIX must begin with /, and is $$PREFIX" >&2; exit 2 ;; esac; \
	root=$$DESTDIR$$PREFIX; sudo=; mkdir -p "$$root" 2>/dev/null && [ -w "$$root" ] || sudo=sudo;

install: bin/release
	rm -rf bin/tree
	bin/release tree bin/tree
	@$(IN_PREFIX) $$sudo bin/release install bin/tree "$$root"

uninstall:
	@$(IN_PREFIX) cd "$$root" && $$sudo rm -rf bin/bootstrap lib/keelson share/doc/keelson share/man/man1/bootstrap.1 share/man/man1/bootstrap-*.1 \
		share/bash-completion/completions/bootstrap share/fish/vendor_completions.d/bootstrap.fish share/zsh/site-functions/_bootstrap

dist: bin/release bin/nfpm
	bin/release dist "$$DIST" $(PLATFORMS)

demo: bin/demo lab-ready
	$(AS_ROOT) bin/demo

bench: bin/bench lab-ready
	$(AS_ROOT) bin/bench -runs $(RUNS) -chart artifacts/bench.svg

scale: bin/scale lab-ready
	$(AS_ROOT) bin/scale

chaos: bin/chaos lab-ready
	$(AS_ROOT) bin/chaos -hosts $(HOSTS) -faults $(FAULTS) $(if $(SEED),-seed $(SEED)) $(if $(SABOTAGE),-sabotage $(SABOTAGE))

conformance: bin/conformance lab-ready
	$(AS_ROOT) bin/conformance -run '$(RUN)'

# go test fuzzes one function at a time, and would spend up to a minute on shrinking each input that reaches new code.
fuzz:
	@grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z]+' internal pkg | sort | while IFS=': ' read -r file _ name; do \
		echo "$$file: $$name"; \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done

test: unit all
	-$(if $(AS_ROOT),,e2e/prepare.sh)
	@if bin/lab check; then \
		$(MAKE) --no-print-directory e2e-core; \
	else \
		printf '%s\n' '' \
			'************************************************************************' \
			'THE LAB SCENARIOS DID NOT RUN: no cluster was started, no power was cut.' \
			'This machine cannot run a lab, for the reasons above. With sudo, try:' \
			'    make e2e-core' \
			'************************************************************************' >&2; \
		[ "$$CI" != true ]; \
	fi

# The race detector needs cgo.
unit:
ifneq ($(shell command -v $(CC)),)
	CGO_ENABLED=1 go test -race ./...
else
	@echo 'No C compiler was found, so the unit tests run without the race detector.' >&2
	go test ./...
endif

e2e-core: bin/e2e.test lab-ready
	cd e2e && $(AS_ROOT) ../bin/e2e.test -test.v -test.timeout 30m -test.short -test.run '$(CORE)'

e2e-all: bin/e2e.test bin/lab.test lab-ready
	cd e2e/lab && $(AS_ROOT) ../../bin/lab.test -test.v -test.timeout 30m -test.run '$(RUN)'
	cd e2e && $(AS_ROOT) ../bin/e2e.test -test.v -test.timeout 8h -test.run '$(RUN)'

lint: bin/golangci-lint
	@unformatted=$$(gofmt -l assets cmd e2e internal pkg release tools); \
		[ -z "$$unformatted" ] || { printf 'run gofmt -w on:\n%s\n' "$$unformatted" >&2; exit 1; }
	go vet -tags lab ./...
	bin/golangci-lint run
	GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/bootstrap

lab-ready: all
	@$(if $(AS_ROOT),echo 'The lab needs root: the next commands use sudo.' >&2)
	$(AS_ROOT) e2e/prepare.sh
	$(AS_ROOT) bin/lab check
	$(AS_ROOT) bin/lab build

# These are compiled as the caller, so that only running them needs root.
.PHONY: bin/demo bin/bench bin/scale bin/chaos bin/conformance bin/e2e.test bin/lab.test bin/release

bin/release:
	go build $(STAMP) -o $@ ./release

bin/demo bin/bench bin/scale bin/chaos bin/conformance:
	go build -ldflags '-s -w' -o $@ ./e2e/cmd/$(@F)

bin/e2e.test:
	go test -c -tags lab -o $@ ./e2e

bin/lab.test:
	go test -c -tags lab -o $@ ./e2e/lab

bin/golangci-lint: tools/lint/go.mod tools/lint/go.sum
	go build -C tools/lint -ldflags '-s -w' -o ../../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

bin/nfpm: tools/nfpm/go.mod tools/nfpm/go.sum
	go build -C tools/nfpm -ldflags '-s -w' -o ../../$@ github.com/goreleaser/nfpm/v2/cmd/nfpm

clean:
	rm -rf bin artifacts dist
