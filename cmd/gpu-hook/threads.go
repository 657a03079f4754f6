package main

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// alongside begins work on a second thread, and returns a function that finishes
// it. On a busy machine that function does it all: among many starts, a thread
// costs them all more than it saves one.
func alongside(work func() error) (finish func() error) {
	if load, _ := inode.ReadFile("/proc/loadavg"); 2*runnableThreads(string(load)) > runtime.NumCPU() {
		quietMonitor()
		return work
	}
	if runtime.GOMAXPROCS(0) == 1 { // as the hook file has it
		runtime.GOMAXPROCS(2)
	}
	done := make(chan error, 1)
	go func() {
		growStack()
		done <- work()
	}()
	return func() error { return <-done }
}

// onHost runs work on another thread, because the caller's may be in a container.
func onHost(work func()) {
	var done sync.WaitGroup
	done.Go(work)
	done.Wait()
}

// runnableThreads is the 3 in "0.20 0.18 0.12 3/80 11206", which is no average.
func runnableThreads(load string) int {
	before, _, _ := strings.Cut(load, "/")
	count, _ := strconv.Atoi(before[strings.LastIndexByte(before, ' ')+1:])
	return count
}

// quietMonitor lets the first thread that Go makes, sysmon, oversleep by 5 ms.
// It would wake 50 times in a start, each time in another process's way. If this
// fails, as it does without root, only time is lost.
func quietMonitor() {
	folder, err := inode.Open("/proc/self/task")
	if err != nil {
		return
	}
	defer folder.Close()
	if threads, _ := folder.Names(2); len(threads) > 1 {
		_ = os.WriteFile("/proc/"+threads[1]+"/timerslack_ns", []byte("5000000"), 0)
	}
}

// growStack gives the goroutine, in one step, all the stack that a start takes.
// Each later step would page in the tables of every function on it.
//
//go:noinline
func growStack() {
	var frame [24 << 10]byte
	runtime.KeepAlive(&frame)
}
