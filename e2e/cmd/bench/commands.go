package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// timeCommands times each command from its start to its exit.
func timeCommands(bed *testbed.Bed, title string, layers []string, withNVIDIA bool) {
	if !strings.Contains(title, *only) {
		return
	}
	image, scratch := bed.Tree("image"), bed.Tree("scratch")
	bed.Overlay(image.Root, layers...)
	bundle := bed.Container(testbed.Host{}, image).Ask("all")
	bundle.Save()
	scratch.Write("cuda/lib64/stubs/libcuda.so", "")
	program := "cuda-app"
	if python, err := exec.LookPath("python3"); err == nil && len(layers) > 1 {
		program = python
	}

	hook := testbed.Built(bed, "gpu-hook")
	type row struct {
		name  string
		words []string
	}
	rows := []row{
		{"an empty Go program", []string{testbed.Built(bed, "empty-hook")}},
		{"list", []string{hook, "list"}},
		{"plan", []string{hook, "plan", bundle.Bundle.Root}},
		{"doctor", []string{hook, "doctor"}},
		{"doctor --rootfs DIR " + program, []string{hook, "doctor", "--rootfs", image.Root, program}},
		{"link, a new folder", []string{hook, "link", scratch.Path("new")}},
		{"link, a fresh folder", []string{hook, "link", scratch.Path("kept")}},
		{"cdi", []string{hook, "cdi"}},
	}
	for _, purpose := range []string{"apptainer", "bwrap", "build", "preload"} {
		rows = append(rows, row{"env " + purpose, []string{hook, "env", purpose, "--rootfs", image.Root}})
	}
	if ctk, err := exec.LookPath("nvidia-ctk"); err == nil && withNVIDIA {
		rows = append(rows, row{"nvidia-ctk cdi generate", []string{ctk, "cdi", "generate"}})
	}

	times := make([][]time.Duration, len(rows))
	for range max(*runs/3, 3) {
		for i, r := range rows {
			scratch.Remove("new")
			command := testbed.Command(r.words[0], r.words[1:]...)
			command.Env = append(os.Environ(), "XDG_CACHE_HOME="+scratch.Root, "CUDA_HOME="+scratch.Path("cuda"))
			began := time.Now()
			result := testbed.Finish(command)
			times[i] = append(times[i], time.Since(began))
			result.OK(bed)
		}
	}
	fmt.Printf("\n%s: median of %d\n", title, len(times[0]))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for i, r := range rows {
		fmt.Fprintf(table, "  %s\t%.1f ms\n", r.name, median(times[i]))
	}
	table.Flush()
}

func median(times []time.Duration) (milliseconds float64) {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}
