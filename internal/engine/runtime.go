package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/request"
)

// RuntimeCall is what a wrapper needs to know of a call to runc or crun.
type RuntimeCall struct {
	// Config is the spec's file if the call makes a container, and else empty.
	Config, Bundle string
	// Log is where the engine looks for a failure's reason.
	Log, LogFormat string
}

// globalValueFlags are the flags before a command that take the next argument.
var globalValueFlags = []string{"root", "log", "log-format", "log-level", "criu", "rootless", "cgroup-manager"}

// ParseRuntimeCall reads the arguments after the program's name.
func ParseRuntimeCall(args []string) RuntimeCall {
	command, values := "", map[string]string{}
	for ; len(args) > 0 && args[0] != "--"; args = args[1:] {
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		takesValue := slices.Contains(globalValueFlags, name)
		if command != "" {
			takesValue = slices.Contains([]string{"bundle", "b", "config", "f"}, name)
		}
		switch {
		case !strings.HasPrefix(args[0], "-"):
			if command == "" {
				command = args[0]
			}
		case takesValue && !hasValue && len(args) > 1:
			args = args[1:]
			values[name] = args[0]
		case takesValue:
			values[name] = value
		case command != "" && strings.HasPrefix(args[0], "-b"):
			values["b"] = args[0][2:] // crun takes -bDIR
		}
	}
	call := RuntimeCall{Log: values["log"], LogFormat: values["log-format"]}
	if command == "create" || command == "run" {
		call.Bundle = filepath.Clean(values["bundle"] + values["b"])
		if call.Config = values["config"] + values["f"]; call.Config == "" {
			call.Config = filepath.Join(call.Bundle, "config.json")
		}
	}
	return call
}

// FindRuntime looks on the engine's PATH, which Podman may leave empty, and then
// in the usual places.
func FindRuntime(name string) (string, error) {
	for _, folder := range filepath.SplitList(os.Getenv("PATH") + ":" + request.UsualPath) {
		if file := filepath.Join(folder, name); filepath.IsAbs(file) && unix.Access(file, unix.X_OK) == nil && !isThisProgram(file) {
			return file, nil
		}
	}
	return "", fmt.Errorf("%s is not on the PATH; install it", name)
}
