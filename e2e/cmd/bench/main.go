// Command bench measures what a GPU adds to `runc run /bin/true`.
package main

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

var (
	runs = flag.Int("runs", 150, "starts of each mode in a warm case")
	only = flag.String("only", "", "run only the cases whose name contains this")
	cold = flag.Bool("cold", false, "add a case that drops the whole machine's page cache before each start")
)

func main() {
	flag.Parse()
	testbed.Main(bench)
}

func bench(t testbed.T) {
	bed := testbed.New(t, testbed.NativeView())
	small, large := []string{bed.SmallImage().Root}, bed.LargeLayers()
	driver := "real driver " + testbed.RealDriver
	if testbed.RealDriver == "" {
		driver = "SIMULATED driver"
		bed.Boot(bed.Host(0))
	}
	runc, _, _ := strings.Cut(testbed.Run(testbed.Find(t, "runc"), "--version").OK(t), "\n")
	fmt.Printf("%s, %s, cgroup %s, Linux %s\n", driver, runc, testbed.NativeView(), testbed.Run("uname", "-r").OK(t))

	modes := append(ownModes(bed), nvidiaModes(bed, small)...)
	for _, m := range modes {
		verify(bed, m, small)
	}
	cases := []startCase{
		{name: "small image", layers: small, rounds: *runs, atOnce: 1},
		{name: "large image", layers: large, rounds: *runs, atOnce: 1},
		{name: "large image, read-only", layers: large, rounds: *runs, atOnce: 1, readOnly: true},
		{name: "large image, 16 at once", layers: large, rounds: max(*runs/10, 3), atOnce: 16},
	}
	if *cold {
		cases = append(cases, startCase{name: "large image, cold page cache", layers: large, rounds: max(*runs/20, 3), atOnce: 1, cold: true})
	}
	for _, c := range cases {
		if strings.Contains(c.name, *only) {
			printCase(c, modes, c.measure(bed, modes))
		}
	}
	fmt.Printf("\nPeak memory of the hook, large image: %.1f MiB\n", peakMemory(bed, large))
}

// verify makes sure that a mode is timed doing its job.
func verify(bed *testbed.Bed, m mode, layers []string) {
	s := prepare(bed, m, layers, false, "cuda-app")
	defer s.release()
	if result := testbed.Finish(s.command); strings.HasPrefix(result.Stdout, "CUDA sees") != m.givesGPU {
		bed.Fatalf("%s: want a GPU: %t, got: %s%s", m.name, m.givesGPU, result.Stdout, result.Stderr)
	}
}

func peakMemory(bed *testbed.Bed, layers []string) (mebibytes float64) {
	tools := bed.Tree("peak")
	tools.Write("peak", testbed.Compile(bed, testbed.Binary{Source: "peak.c"}))
	measured := mode{edit: func(c *testbed.Container) {
		*c.Ask("all").Prestart() = []specs.Hook{{Path: tools.Path("peak"), Args: []string{"peak", tools.Path("result"), bed.Hook, "prestart"}}}
	}}
	s := prepare(bed, measured, layers, false, "/bin/true")
	defer s.release()
	testbed.Finish(s.command).OK(bed)
	kibibytes, err := strconv.ParseFloat(tools.Read("result"), 64)
	testbed.Must(bed, err)
	return kibibytes / 1024
}

func dropPageCache(t testbed.T) {
	testbed.Must(t, os.WriteFile("/proc/sys/vm/drop_caches", []byte("3"), 0))
}
