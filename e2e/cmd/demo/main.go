// Command demo runs one program in a real container, without and with the hook.
package main

import (
	"fmt"
	"strings"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

func main() { testbed.Main(demo) }

func demo(t testbed.T) {
	bed := testbed.New(t, testbed.NativeView())
	var host testbed.Host
	if version := testbed.RealDriver; version != "" {
		fmt.Printf("Using this machine's GPU, with driver %s.\n", version)
	} else {
		fmt.Println("This machine has no NVIDIA GPU, so the driver is SIMULATED: real shared objects")
		fmt.Println("and device nodes, with no hardware behind them. runc and the loader are real.")
		host = bed.Host(0, 1)
	}
	image := bed.SmallImage()

	fmt.Println("\n1. Without the hook, a program linked against libcuda cannot start:")
	if show(bed.Container(host, image).WithoutHook(), "cuda-app").Err == nil {
		t.Fatalf("it ran without the hook")
	}
	fmt.Println("\n2. With the hook and the annotation gpu-hook.devices=all:")
	for _, command := range []string{"cuda-app", "nvidia-smi -L", "ldconfig -p"} {
		show(bed.Container(host, image).Ask("all"), command).OK(t)
	}
}

func show(c *testbed.Container, command string) testbed.Result {
	fmt.Println("   $", command)
	result := c.Run(strings.Fields(command)...)
	for line := range strings.Lines(result.Stdout + result.Stderr) {
		if !strings.Contains(line, "=>") || strings.Contains(line, "libcuda.") {
			fmt.Println("  ", strings.TrimSpace(line))
		}
	}
	return result
}
