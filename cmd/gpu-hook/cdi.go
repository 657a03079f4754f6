package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/atomicfile"
	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/engine/setup"
)

func cdiCommand() *cli.Command {
	return &cli.Command{
		Name:  "cdi",
		Usage: "write a CDI spec for this host's GPUs",
		Description: "The spec names device nodes and the hook, and no library, so it outlives a driver\n" +
			"upgrade. Example:\n\n  gpu-hook cdi --output /etc/cdi/\n  podman run --device nvidia.com/gpu=all IMAGE nvidia-smi",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "output", Usage: "write to `PATH`: a file, or a folder such as /etc/cdi/", DefaultText: "standard output"},
			&cli.BoolFlag{Name: "mounts", Usage: "name every file, for a consumer that runs no hooks; repeat after each driver upgrade", DisableDefaultText: true},
			capabilitiesFlag(),
		},
		Action: action(0, 0, writeCDI),
	}
}

// cdiSpecs returns a spec for each vendor.
func (o options) cdiSpecs(program engine.Program, capabilities string, withMounts bool) (map[string][]byte, error) {
	if !withMounts {
		o = o.nodesOnly()
	}
	_, supply, err := o.supplyForFlags("auto", capabilities)
	if err != nil {
		return nil, err
	}
	spec, err := engine.CDI(supply, program, withMounts)
	return map[string][]byte{supply.Driver.Vendor: spec}, err
}

func writeCDI(c *cli.Context, _ []string) error {
	settings := optionsOf(c)
	program, err := settings.program()
	if err != nil {
		return err
	}
	specs, err := settings.cdiSpecs(program, c.String("capabilities"), c.Bool("mounts"))
	if err != nil {
		return err
	}
	output := c.String("output")
	if info, err := os.Stat(output); err == nil && info.IsDir() || strings.HasSuffix(output, "/") {
		folder, err := filepath.Abs(output)
		if err != nil {
			return err
		}
		changes := setup.NewChanges("/")
		if err := changes.PutCDI(folder, specs); err != nil {
			return err
		}
		printNotes(c.App.Writer, changes)
		return changes.Apply()
	}
	for _, spec := range specs {
		if output == "" {
			_, err = c.App.Writer.Write(spec)
		} else if err = atomicfile.MkdirAll(filepath.Dir(output)); err == nil {
			err = atomicfile.Write(output, spec)
		}
	}
	if err != nil {
		return fmt.Errorf("write the CDI spec: %w; name a place that you may write", err)
	}
	return nil
}
