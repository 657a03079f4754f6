package testbed

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
)

// script is the T of a program that is no test.
type script struct {
	cleanups    []func()
	failed      bool
	interrupted atomic.Bool
}

// Main runs each part as a test would be run, and cleans up after it. It exits
// at the first failure.
func Main(parts ...func(T)) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	for _, part := range parts {
		s, done := new(script), make(chan struct{})
		go s.run(part, done)
		select {
		case <-done:
		case <-signals:
			s.interrupted.Store(true)
			<-done
			os.Exit(1)
		}
		if s.failed {
			os.Exit(1)
		}
	}
}

func (s *script) run(part func(T), done chan<- struct{}) {
	defer close(done)
	defer func() {
		s.interrupted.Store(false)
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	}()
	part(s)
}

// Helper is called at every step, so it is where an interrupt takes effect.
func (s *script) Helper() {
	if s.interrupted.Load() {
		s.Fatalf("interrupted")
	}
}

func (s *script) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *script) Skipf(format string, args ...any) { s.Fatalf(format, args...) }

func (s *script) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	s.failed = true
	runtime.Goexit()
}
