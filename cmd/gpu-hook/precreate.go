package main

import (
	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/cgroup"
	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/jsontree"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

func precreateCommand() *cli.Command {
	return &cli.Command{
		Name:  "precreate",
		Usage: "Podman's precreate hook: add the GPUs' nodes to a spec",
		Description: "Reads a spec on standard input, and writes it with the requested devices. Example:\n\n" +
			"  gpu-hook precreate <bundle/config.json",
		Action: action(0, 0, func(c *cli.Context, _ []string) error { return showToCaller(precreate(c)) }),
	}
}

func precreate(c *cli.Context) error {
	logrus.AddHook(systemLog{container: "being created"})
	spec, err := request.DecodeSpec(c.App.Reader, "standard input", "/")
	if err != nil {
		return err
	}
	_, supply, err := optionsOf(c).nodesOnly().supplyFor(spec)
	if err != nil {
		return err
	}
	output := spec.Source
	if supply != nil {
		config := jsontree.Parse(spec.Source)
		engine.AddDevices(config, supply, cgroup.Rootless())
		if output, err = config.Encode(""); err != nil {
			return err
		}
	}
	_, err = c.App.Writer.Write(output)
	return err
}
