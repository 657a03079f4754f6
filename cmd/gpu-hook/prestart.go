package main

import (
	"cmp"
	"encoding/json"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/cgroup"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/mount"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

func prestartCommand() *cli.Command {
	return &cli.Command{
		Name:  "prestart",
		Usage: "the hook: give the container its GPUs",
		Description: "An OCI runtime calls this at the prestart or createRuntime stage, with the\n" +
			"container's state on standard input. In config.json:\n\n" +
			`  "hooks": {"prestart": [{"path": "/usr/bin/gpu-hook", "args": ["gpu-hook", "prestart"]}]}`,
		Action: action(0, 0, asHook(prestart)),
	}
}

func prestart(c *cli.Context, _ []string) error {
	state, err := request.ReadState(c.App.Reader)
	logrus.AddHook(systemLog{container: state.ID})
	if err != nil {
		return err
	}
	logrus.Debugf("container %q: process %d, bundle %q", state.ID, state.Pid, state.Bundle)
	spec, err := request.ReadSpec(state.Bundle)
	if err != nil {
		return err
	}
	_, supply, err := optionsOf(c).supplyFor(spec)
	if supply == nil {
		return err
	}
	container := mount.Container{PID: state.Pid}
	if len(spec.Linux.UIDMappings) > 0 && !container.SharesUserNamespace() {
		if os.Geteuid() != 0 {
			return runAgainInside(container, state)
		}
		if container.UID, container.GID, err = spec.RootIDs(); err != nil {
			return err
		}
	}
	group := cgroup.Container{PID: state.Pid, ID: state.ID, CgroupsPath: spec.Linux.CgroupsPath}
	// The kernel takes about as long to verify a device filter as the mounts take.
	allowed := make(chan error, 1)
	go func() { allowed <- group.Allow(supply.Devices()) }()
	return cmp.Or(inject(container, supply), <-allowed)
}

func runAgainInside(container mount.Container, state specs.State) error {
	input, err := json.Marshal(state)
	if err != nil {
		return err
	}
	status, err := container.RunAgainInside(input)
	if status != 0 {
		return cli.Exit("", status) // it has said why
	}
	return err
}

func inject(container mount.Container, supply *plan.Supply) error {
	if err := container.Enter(); err != nil {
		return err
	}
	root, err := image.Open(supply.Spec)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Lock(); err != nil {
		return err
	}
	p, err := planFor(root, supply)
	if err != nil {
		return err
	}
	for _, warning := range p.Warnings {
		logrus.Warn(warning)
	}
	return mount.Apply(root, p)
}
