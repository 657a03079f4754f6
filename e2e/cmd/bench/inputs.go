package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// timeInputs measures the hook's own process, because the runtime takes seconds
// over some of these inputs.
func timeInputs(bed *testbed.Bed, small, large []string) {
	const title, rounds = "the hook's process on large inputs", 5
	if !strings.Contains(title, *only) {
		return
	}
	inputs := []testbed.Excess{{Name: "small image", Apply: func(*testbed.Container, testbed.Tree) {}}}
	for _, count := range []int{5000, 10_000, 20_000} {
		inputs = append(inputs, testbed.Excess{Name: fmt.Sprint("a cache of ", count, " entries"), Apply: func(_ *testbed.Container, image testbed.Tree) { image.GrowCache(count) }})
	}
	for _, count := range []int{500, 1000, 2000} {
		inputs = append(inputs, testbed.Excess{Name: fmt.Sprint("a spec with ", count, " mounts"), Apply: func(c *testbed.Container, _ testbed.Tree) { c.AddVolumes(count) }})
	}

	tools := bed.Tree("peak")
	tools.Write("peak", testbed.Compile(bed, testbed.Binary{Source: "peak.c"}))
	fmt.Printf("\n%s: median time and highest memory of %d\n", title, rounds)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	measure := func(input testbed.Excess, layers []string) {
		measured := mode{edit: func(c *testbed.Container) {
			*c.Ask("all").Prestart() = []specs.Hook{{Path: tools.Path("peak"), Args: []string{"peak", tools.Path("result"), bed.Hook, "prestart"}}}
			input.Apply(c, testbed.Tree{T: bed, Root: c.Root.Path})
		}}
		times, peak := make([]time.Duration, rounds), 0.0
		for i := range times {
			s := prepare(bed, measured, layers, false, "/bin/true")
			if result := testbed.Finish(s.command); (result.Err == nil) != (input.Refusal == "") || !strings.Contains(result.Stderr, input.Refusal) {
				bed.Fatalf("%s: %v: %s", input.Name, result.Err, result.Stderr)
			}
			s.release()
			var kibibytes float64
			_, err := fmt.Sscan(tools.Read("result"), &kibibytes, &times[i])
			testbed.Must(bed, err)
			peak = max(peak, kibibytes/1024)
		}
		if input.Refusal != "" {
			input.Name = "refused: " + input.Name
		}
		fmt.Fprintf(table, "  %s\t%.1f ms\t%.1f MiB\n", input.Name, median(times), peak)
	}
	measure(testbed.Excess{Name: "large image", Apply: inputs[0].Apply}, large)
	for _, input := range append(inputs, testbed.Excesses...) {
		measure(input, small)
	}
	table.Flush()
}
