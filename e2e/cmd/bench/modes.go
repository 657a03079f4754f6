package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
	"github.com/gpu-hook/gpu-hook/internal/engine"
)

// mode is one way to start a container.
type mode struct {
	name     string
	givesGPU bool
	// slow modes are left out of most rounds of many starts at once.
	slow bool
	edit func(*testbed.Container)
	// env is added to the runtime's environment.
	env []string
}

// The places of the modes that the others are compared with.
const (
	baseline = iota
	floor
	subject
)

func ownModes(bed *testbed.Bed) []mode {
	// Every hook runs from the machine's disk, so a cold case is cold for all alike.
	empty := []specs.Hook{{Path: testbed.Built(bed, "empty-hook"), Args: []string{"empty-hook"}}}
	shipped := []specs.Hook{engine.Program{Path: testbed.Built(bed, "gpu-hook")}.Hook("prestart")}
	route := bed.Tree("route")
	route.Link("gpu-hook-runc", testbed.Built(bed, "gpu-hook"))
	testbed.Run(testbed.Built(bed, "gpu-hook"), "cdi", "--output", route.Root).OK(bed)
	return []mode{
		baseline: {name: "no hook", edit: func(c *testbed.Container) { c.WithoutHook() }},
		floor:    {name: "empty Go hook", edit: func(c *testbed.Container) { *c.Prestart() = empty }},
		subject:  {name: "gpu-hook", givesGPU: true, edit: func(c *testbed.Container) { *c.Ask("all").Prestart() = shipped }},
		{name: "gpu-hook, no request", edit: func(c *testbed.Container) { *c.Prestart() = shipped }},
		{name: "gpu-hook, by index", givesGPU: true, edit: func(c *testbed.Container) { *c.Ask("0").Prestart() = shipped }},
		{name: "gpu-hook, wrapper", givesGPU: true, edit: func(c *testbed.Container) { c.WithoutHook().Ask("all").Runtime = route.Path("gpu-hook-runc") }},
		{name: "gpu-hook, CDI", givesGPU: true, edit: func(c *testbed.Container) { c.UseCDI(route, "nvidia.com/gpu=all") }},
		{name: "gpu-hook, all capabilities", givesGPU: true, edit: func(c *testbed.Container) {
			*c.Ask("all").Annotate("gpu-hook.capabilities", "all").Prestart() = shipped
		}},
	}
}

// nvidiaModes times those of NVIDIA's programs that are on the PATH.
func nvidiaModes(bed *testbed.Bed, layers []string) []mode {
	onPath := func(program string) string {
		found, _ := exec.LookPath(program)
		return found
	}
	runtime, ctk := onPath("nvidia-container-runtime"), onPath("nvidia-ctk")
	if testbed.RealDriver == "" || runtime == "" || ctk == "" {
		fmt.Println("NVIDIA's modes are not timed: they need a real GPU, and nvidia-ctk and nvidia-container-runtime on the PATH.")
		return nil
	}
	fmt.Println(testbed.Run(ctk, "--version").OK(bed))
	cdi := bed.Tree("cdi")
	testbed.Run(ctk, "cdi", "generate", "--output", cdi.Path("nvidia.yaml")).OK(bed)
	configured := func(runtimeMode, next string) []string {
		home := bed.Tree("nvidia")
		home.Write("nvidia-container-runtime/config.toml", fmt.Sprintf(
			"[nvidia-ctk]\npath = %q\n[nvidia-container-runtime]\nmode = %q\nruntimes = [%q]\n[nvidia-container-runtime.modes.cdi]\nspec-dirs = [%q]\n",
			ctk, runtimeMode, next, cdi.Root))
		return []string{"XDG_CONFIG_HOME=" + home.Root}
	}
	throughRuntime := func(c *testbed.Container) {
		c.WithoutHook().Setenv("NVIDIA_VISIBLE_DEVICES=all").Runtime = runtime
		// It edits the spec only when one of its arguments is "create".
		c.ID = "create"
	}

	// An engine applies a CDI file itself. Doing that before the clock starts
	// leaves only the mounts and hooks, which favours NVIDIA.
	s := prepare(bed, mode{edit: throughRuntime, env: configured("cdi", "/bin/true")}, layers, false, "/bin/true")
	defer s.release()
	testbed.Finish(s.command).OK(bed)
	var edited specs.Spec
	testbed.Must(bed, json.Unmarshal([]byte(s.container.Bundle.Read("config.json")), &edited))

	modes := []mode{
		{name: "NVIDIA CDI, applied beforehand", givesGPU: true, edit: func(c *testbed.Container) {
			c.Mounts, c.Hooks, c.Process.Env = edited.Mounts, edited.Hooks, edited.Process.Env
			c.Linux.Devices, c.Linux.Resources = edited.Linux.Devices, edited.Linux.Resources
		}},
		{name: "NVIDIA runtime, default mode", givesGPU: true, slow: true, edit: throughRuntime, env: configured("auto", testbed.Find(bed, "runc"))},
	}
	if hook := onPath("nvidia-container-runtime-hook"); hook != "" && onPath("nvidia-container-cli") != "" {
		env := slices.Concat(os.Environ(), configured("legacy", "runc"))
		modes = append(modes, mode{name: "NVIDIA prestart hook", givesGPU: true, slow: true, edit: func(c *testbed.Container) {
			*c.Setenv("NVIDIA_VISIBLE_DEVICES=all").Prestart() = []specs.Hook{{Path: hook, Args: []string{hook, "prestart"}, Env: env}}
		}})
	}
	return modes
}
