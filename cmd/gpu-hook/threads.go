package main

import (
	"runtime"
	"strconv"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// alongside runs work on a second thread if a processor is idle, and else at
// once: among many starts, a thread costs them all more than it saves one.
func alongside(work func()) {
	if load, _ := inode.ReadFile("/proc/loadavg"); runnableThreads(string(load)) >= runtime.NumCPU() {
		work()
		return
	}
	go func() {
		growStack()
		work()
	}()
}

// runnableThreads is the 3 in "0.20 0.18 0.12 3/80 11206", which is no average.
func runnableThreads(load string) int {
	before, _, _ := strings.Cut(load, "/")
	count, _ := strconv.Atoi(before[strings.LastIndexByte(before, ' ')+1:])
	return count
}

// growStack gives the goroutine, in one step, all the stack that a start takes.
// Each later step would page in the tables of every function on it.
//
//go:noinline
func growStack() {
	var frame [24 << 10]byte
	runtime.KeepAlive(&frame)
}
