package main

import (
	"bytes"
	"fmt"
	"os"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/gpu-hook/gpu-hook/internal/atomicfile"
	"github.com/gpu-hook/gpu-hook/internal/cgroup"
	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/jsontree"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// wrap runs as gpu-hook-runc or gpu-hook-crun. It adds the GPUs and the hook to
// a new container's spec, then becomes that runtime.
func wrap(runtime string, args []string) error {
	call := engine.ParseRuntimeCall(args)
	program, err := engine.FindRuntime(runtime)
	if err == nil && call.Config != "" {
		err = editBundle(call)
	}
	if err == nil {
		err = fmt.Errorf("run %s: %w; install it again", program, syscall.Exec(program, append([]string{program}, args...), os.Environ()))
	}
	// The engine shows its user the last error in the runtime's log.
	if openLog(call.Log, false) == nil && call.LogFormat == "json" {
		logrus.SetFormatter(new(logrus.JSONFormatter))
	}
	logrus.AddHook(systemLog{container: "in " + call.Bundle})
	return err
}

func editBundle(call engine.RuntimeCall) error {
	spec, err := request.ReadSpecFile(call.Config, call.Bundle)
	if err != nil {
		return nil //nolint:nilerr // a spec that cannot be read is for the runtime to report
	}
	original := spec.Source
	var config *jsontree.Node
	if spec.Annotations[engine.AddedAnnotation] != "" {
		config = jsontree.Parse(original)
		engine.UndoDevices(config, spec)
		undone, err := config.Encode("")
		if err != nil {
			return err
		}
		if spec, err = request.DecodeSpec(bytes.NewReader(undone), call.Config, call.Bundle); err != nil {
			return err
		}
	}
	engine.DropDockerHook(spec)
	settings := options{}.nodesOnly()
	_, supply, err := settings.supplyFor(spec)
	if err != nil || supply == nil && config == nil {
		return err
	}
	if supply != nil {
		program, err := settings.program()
		if err != nil {
			return err
		}
		config = jsontree.Parse(spec.Source)
		engine.AddHook(config, spec, program)
		engine.AddDevices(config, supply, cgroup.Rootless())
	}
	edited, err := config.Encode("")
	if err != nil {
		return fmt.Errorf("edit %q: %w; correct it", call.Config, err)
	}
	if bytes.Equal(edited, original) {
		return nil
	}
	if err := atomicfile.Write(call.Config, edited); err != nil {
		return fmt.Errorf("add the GPUs to the spec: %w; make the bundle writable, or list gpu-hook under hooks in it", err)
	}
	return nil
}
