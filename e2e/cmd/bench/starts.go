package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// startCase is one column of the results.
type startCase struct {
	name           string
	layers         []string
	rounds, atOnce int
	readOnly, cold bool
}

// start is a container that is ready to run, on an overlay that nothing has touched.
type start struct {
	container *testbed.Container
	command   *exec.Cmd
	release   func()
}

func prepare(bed *testbed.Bed, m mode, layers []string, readOnly bool, program string) start {
	root := bed.Tree("root")
	upper := bed.Overlay(root.Root, layers...)
	c := bed.Container(testbed.Host{}, root)
	c.Root.Readonly = readOnly
	m.edit(c)
	command := c.Command(program)
	command.Env = append(os.Environ(), m.env...)
	return start{container: c, command: command, release: func() {
		testbed.Must(bed, unix.Unmount(root.Root, 0))
		upper.Remove("..")
		c.Bundle.Remove(".")
	}}
}

// measure shuffles the modes in every round, so that drift hits all alike. It
// returns each mode's times, sorted.
func (c startCase) measure(bed *testbed.Bed, modes []mode) [][]time.Duration {
	times := make([][]time.Duration, len(modes))
	random := rand.New(rand.NewPCG(1, 2))
	for round := range c.rounds {
		for _, i := range random.Perm(len(modes)) {
			if !modes[i].slow || c.atOnce == 1 || round%10 == 0 {
				times[i] = append(times[i], c.round(bed, modes[i])...)
			}
		}
	}
	for _, t := range times {
		slices.Sort(t)
	}
	return times
}

func (c startCase) round(bed *testbed.Bed, m mode) []time.Duration {
	starts := make([]start, c.atOnce)
	for i := range starts {
		starts[i] = prepare(bed, m, c.layers, c.readOnly, "/bin/true")
		defer starts[i].release()
	}
	if c.cold {
		dropPageCache(bed)
	}
	times, results := make([]time.Duration, c.atOnce), make([]testbed.Result, c.atOnce)
	var group sync.WaitGroup
	for i, s := range starts {
		bed.Go(&group, func() {
			began := time.Now()
			results[i] = testbed.Finish(s.command)
			times[i] = time.Since(began)
		})
	}
	group.Wait()
	for _, result := range results {
		result.OK(bed)
	}
	return times
}

// printCase goes by the 10th percentile for a start that runs alone: after an idle gap
// the runtime's own cgroup move stalls for up to 30 ms, which makes medians jump.
func printCase(c startCase, modes []mode, times [][]time.Duration) {
	percentile := func(i, percent int) float64 { return times[i][len(times[i])*percent/100].Seconds() * 1000 }
	judged := 10
	if c.atOnce > 1 {
		judged = 50
	}
	added := func(i, percent int) float64 { return percentile(i, percent) - percentile(baseline, percent) }
	ratio := func(i, to int) string {
		if added(i, judged) <= 0 || added(to, judged) <= 0 {
			return "-" // lost in the noise
		}
		return fmt.Sprintf("%.1f", added(i, judged)/added(to, judged))
	}

	fmt.Printf("\n%s: %d starts a mode; no hook takes %.1f ms; ratios of p%d\n", c.name, len(times[baseline]), percentile(baseline, judged), judged)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  ms added by\tp10\tp50\tx empty hook\tx gpu-hook")
	for i := floor; i < len(modes); i++ {
		fmt.Fprintf(table, "  %s\t%.2f\t%.2f\t%s\t%s\n", modes[i].name, added(i, 10), added(i, 50), ratio(i, floor), ratio(i, subject))
	}
	table.Flush()
}

func dropPageCache(t testbed.T) {
	testbed.Must(t, os.WriteFile("/proc/sys/vm/drop_caches", []byte("3"), 0))
}

// verify makes sure that a mode is timed doing its job.
func verify(bed *testbed.Bed, m mode, layers []string) {
	s := prepare(bed, m, layers, false, "cuda-app")
	defer s.release()
	if result := testbed.Finish(s.command); strings.HasPrefix(result.Stdout, "CUDA sees") != m.givesGPU {
		bed.Fatalf("%s: want a GPU: %t, got: %s%s", m.name, m.givesGPU, result.Stdout, result.Stderr)
	}
}

func timeStarts(bed *testbed.Bed, modes []mode, cases ...startCase) {
	for _, m := range modes {
		verify(bed, m, cases[0].layers)
	}
	for _, c := range cases {
		if strings.Contains(c.name, *only) {
			printCase(c, modes, c.measure(bed, modes))
		}
	}
}
