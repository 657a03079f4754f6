// Package engine gives Docker, Podman, containerd, CDI and Apptainer what they
// need to start a container with a GPU. It trusts the engine's spec, and makes
// no decision that package plan makes.
package engine

import (
	"os"
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/internal/request"
)

// The names by which engines call this program.
const (
	// DockerHookName is what `docker run --gpus` looks for on dockerd's PATH.
	DockerHookName = "nvidia-container-runtime-hook"
	// WrapperPrefix, and a runtime's name, make the name of its wrapper.
	WrapperPrefix = "gpu-hook-"
)

// The hook's flags that an engine's files name.
const (
	// DevicesOnlyFlag makes it give only the GPUs whose nodes are in the spec.
	DevicesOnlyFlag = "devices-only"
	// ExtrasFlag tells it of extras, which it no longer takes from a container's
	// words once the nodes are in the spec.
	ExtrasFlag = "extras"
)

// extrasArgs leave an extra's files to the hook. A runtime would follow a link in
// their place, fail where one is gone, and leave mount points in the image.
func extrasArgs(wanted *request.Request) []string {
	// These two have only nodes, and a check on the container that the flag would skip.
	extras := wanted.Capabilities & request.Extras &^ (request.MIGConfig | request.MIGMonitor)
	if extras == 0 {
		return nil
	}
	return []string{"--" + ExtrasFlag + "=" + extras.String()}
}

// Program is how an engine runs gpu-hook.
type Program struct {
	Path string
	// Flags go with every call.
	Flags []string
}

// hookTimeout, in seconds, outlasts the wait for a shared root's lock.
const hookTimeout = 60

// Hook is the OCI hook that runs a command. It has an environment of its own,
// because with none some runtimes pass on the image's. Go would set up for
// every core; a start adds a second itself if that helps.
func (p Program) Hook(command ...string) specs.Hook {
	env := []string{"PATH=/usr/bin", "GOMAXPROCS=1"}
	return specs.Hook{Path: p.Path, Args: slices.Concat([]string{"gpu-hook"}, command, p.Flags), Env: env, Timeout: new(hookTimeout)}
}

func isDockerHook(hook specs.Hook) bool {
	name := path.Base(hook.Path)
	return name == DockerHookName || name == "nvidia-container-toolkit"
}

func isOwnHook(hook specs.Hook) bool {
	return path.Base(hook.Path) == "gpu-hook" || isThisProgram(hook.Path)
}

func isThisProgram(file string) bool {
	theirs, err := os.Stat(file)
	if err != nil {
		return false
	}
	ours, err := os.Stat("/proc/self/exe")
	return err == nil && os.SameFile(theirs, ours)
}

// OtherTool names the hook of NVIDIA's that gives this container its driver, if
// there is one. Then gpu-hook stands aside.
func OtherTool(spec *request.Spec) string {
	for _, hook := range spec.Hooks.CreateContainer {
		if name := path.Base(hook.Path); name == "nvidia-cdi-hook" || name == "nvidia-ctk" {
			return hook.Path
		}
	}
	for _, hook := range spec.Hooks.Prestart {
		if isDockerHook(hook) && spec.AsksByVariable() && !isThisProgram(hook.Path) {
			return hook.Path
		}
	}
	return ""
}
