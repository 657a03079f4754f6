VERSION ?= $(shell scripts/version)
PREFIX ?= /usr/local
BINARY ?= bin/gpu-hook
ARCHS ?= amd64 arm64 ppc64le
# Without the tag, the cli package spends 0.5 ms of every start on its Markdown renderer.
GO_BUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags urfave_cli_no_docs
GOLANGCI_LINT = github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: build install dist demo test test-old-kernel test-load fuzz test-engines test-packages test-arm64 lint bench check-gpu deps clean FORCE

build: $(BINARY)

$(BINARY): FORCE
	$(GO_BUILD) -ldflags '-s -w -X main.version=$(VERSION)' -o $@ ./cmd/gpu-hook

bin/%: FORCE
	$(GO_BUILD) -ldflags '-s -w' -o $@ ./e2e/cmd/$*

# Under sudo there may be no Go, so this builds only what is missing.
install: $(if $(wildcard $(BINARY)),,$(BINARY))
	scripts/install '$(BINARY)' '$(DESTDIR)' '$(PREFIX)'

dist:
	scripts/dist '$(VERSION)' $(ARCHS)

demo: bin/demo
	@scripts/deps run
	@bin/demo

test: deps
	go test -count=1 -timeout 14m $(TESTFLAGS) ./...

# The same tests, with openat2, mount_setattr and the like answering ENOSYS.
test-old-kernel: deps
	OLD_KERNEL=1 go test -count=1 -timeout 14m $(TESTFLAGS) ./e2e

test-load: deps
	LOAD_STARTS=1000 go test -count=1 -run '^TestManyStartsAtOnce$$' -v ./e2e

fuzz:
	scripts/fuzz $(or $(FUZZTIME),2m)

test-engines:
	@scripts/deps engines
	go test -count=1 -timeout 14m -tags engines -run '^TestEngine' $(TESTFLAGS) ./e2e

test-packages:
	@scripts/deps packages
	go test -count=1 -timeout 14m -tags engines -run '^TestPackage' $(TESTFLAGS) ./e2e

test-arm64:
	@scripts/deps packages
	scripts/test-arm64 $(TESTFLAGS)

bench: bin/bench
	@scripts/deps run
	@bin/bench $(BENCHFLAGS)

check-gpu: bin/check-gpu
	@scripts/deps gpu
	@bin/check-gpu $(PARTS)

deps:
	@scripts/deps test

lint:
	go vet -tags engines ./...
	go run $(GOLANGCI_LINT) run ./...

clean:
	rm -rf bin dist .deps
