package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/cgroup"
	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/mount"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

func prestartCommand() *cli.Command {
	return &cli.Command{
		Name:  "prestart",
		Usage: "the hook: give the container its GPUs",
		Description: "An OCI runtime calls this at the prestart or createRuntime stage, with the\n" +
			"container's state on standard input; a rootless one at createContainer. In config.json:\n\n" +
			`  "hooks": {"prestart": [{"path": "/usr/bin/gpu-hook", "args": ["gpu-hook", "prestart"]}]}`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: engine.DevicesOnlyFlag, Usage: "give only the GPUs whose nodes are in the spec", DisableDefaultText: true},
			&cli.StringSliceFlag{Name: engine.ExtrasFlag, Usage: "add a `LIST` of capabilities such as gds, whatever the container asks"},
		},
		Action: action(0, 0, func(c *cli.Context, _ []string) error {
			settings := optionsOf(c)
			var err error
			if settings.extras, err = request.ParseCapabilities(strings.Join(c.StringSlice(engine.ExtrasFlag), ",")); err == nil {
				err = prestart(settings, c.Bool(engine.DevicesOnlyFlag))
			}
			return showToCaller(err)
		}),
	}
}

func prestart(settings options, devicesOnly bool) error {
	growStack()
	state, err := request.ReadState(os.Stdin)
	logrus.AddHook(systemLog{container: state.ID})
	if err != nil {
		return err
	}
	logrus.Debugf("container %q: process %d, bundle %q", state.ID, state.Pid, state.Bundle)
	spec, err := request.ReadSpec(state.Bundle)
	if err != nil {
		return err
	}
	if filepath.Base(os.Args[0]) == engine.DockerHookName {
		// `docker --gpus` names NVIDIA's GPUs, so this could only be the image's.
		spec.Process.Env = append(spec.Process.Env, request.AMDDevicesVariable+"=")
	}
	if settings.anonymous = true; devicesOnly {
		settings.trust = request.DevicesOnly
	}
	host, wanted, err := settings.requestOf(spec)
	if wanted == nil {
		return err
	}
	// The host and the image are read side by side, and then the device filter is
	// verified while the mounts are made.
	supplied := make(chan *plan.Supply, 1)
	container, locateErr := locate(state, spec)
	injected := alongside(func() error {
		if locateErr != nil {
			return locateErr
		}
		return inject(container, spec, host, supplied)
	})
	supply, err := settings.choose(host, spec, wanted)
	if supply == nil {
		return err // inject has changed nothing, and ends with the process
	}
	if locateErr != nil {
		return locateErr
	}
	supplied <- supply
	err = cgroup.Container{PID: state.Pid, ID: state.ID, CgroupsPath: spec.Linux.CgroupsPath}.Allow(supply.Devices)
	return cmp.Or(injected(), err)
}

// locate also serves the createContainer stage, at which the hook runs inside
// the container's namespaces. Only there may a rootless runtime's hook mount.
func locate(state specs.State, spec *request.Spec) (container mount.Container, err error) {
	container.Label = spec.Linux.MountLabel
	// At that stage runc names the hook's own parent, and crun no process.
	if state.Pid > 0 && state.Pid != os.Getppid() {
		container.PID = state.Pid
		container.UID, container.GID, err = spec.RootIDs()
		return container, err
	}
	if len(spec.Hooks.CreateContainer) == 0 || !spec.MakesNamespace(specs.MountNamespace) || !spec.MakesNamespace(specs.UserNamespace) || !userns.RunningInUserNS() {
		return container, fmt.Errorf("the state names no process of the container; have an OCI runtime call this as a %s or %s hook", configs.Prestart, configs.CreateRuntime)
	}
	return container, nil
}
