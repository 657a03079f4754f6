package main

import (
	"os"
	"testing"
)

func TestRunnableThreads(t *testing.T) {
	for load, want := range map[string]int{"0.20 0.18 0.12 3/80 11206\n": 3, "140.01 99.00 7.50 129/4200 7\n": 129, "": 0} {
		if got := runnableThreads(load); got != want {
			t.Errorf("%q: got %d, want %d", load, got, want)
		}
	}
	if load, err := os.ReadFile("/proc/loadavg"); runnableThreads(string(load)) < 1 {
		t.Errorf("this thread is not counted in %q: %v", load, err)
	}
}
