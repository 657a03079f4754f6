package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/atomicfile"
	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/engine/setup"
	"github.com/gpu-hook/gpu-hook/internal/request"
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
			&cli.StringFlag{Name: "vendor", Usage: "for one file on a mixed host, describe `VENDOR`: nvidia, amd or intel"},
			capabilitiesFlag(),
		},
		Action: action(0, 0, writeCDI),
	}
}

// cdiSpecs describes each vendor that has GPUs here, and NVIDIA always: its
// names none and auto are for the nodes without one.
func (o options) cdiSpecs(program engine.Program, capabilities string, withMounts bool) (engine.CDISpecs, error) {
	o.skipFiles, o.sliceUUIDs = !withMounts, true
	specs := engine.CDISpecs{}
	for _, vendor := range request.Vendors {
		_, supply, err := o.supplyForFlags(string(vendor)+"/auto", capabilities)
		if err == nil && (len(supply.GPUs) > 0 || vendor == request.NVIDIA) {
			specs[vendor], err = engine.CDI(vendor, supply, program, withMounts)
		}
		if err != nil {
			return nil, err
		}
	}
	return specs, nil
}

// onlySpec picks the one spec that a file can hold.
func onlySpec(specs engine.CDISpecs, vendor request.Vendor) ([]byte, error) {
	withGPUs := slices.DeleteFunc(slices.Clone(request.Vendors), func(v request.Vendor) bool { return len(engine.CDIDevices(specs[v])) == 0 })
	switch {
	case vendor != "" && specs[vendor] == nil:
		return nil, fmt.Errorf("this host has no GPU of %q; see `gpu-hook list`", vendor)
	case vendor == "" && len(withGPUs) > 1:
		return nil, fmt.Errorf("a CDI file describes one vendor, and this host has %v; name a folder with --output, or one of them with --vendor", withGPUs)
	}
	return specs[cmp.Or(vendor, append(withGPUs, request.NVIDIA)[0])], nil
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
	info, absent := os.Stat(output)
	if absent == nil && info.IsDir() || strings.HasSuffix(output, "/") {
		if c.IsSet("vendor") {
			return errors.New("a folder gets every vendor's spec; leave --vendor out, or name a file with --output")
		}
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
	spec, err := onlySpec(specs, request.Vendor(c.String("vendor")))
	if err != nil {
		return err
	}
	switch {
	case output == "":
		_, err = c.App.Writer.Write(spec)
	case absent == nil && !info.Mode().IsRegular(): // such as /dev/stdout, which must not be replaced
		err = os.WriteFile(output, spec, 0)
	default:
		err = atomicfile.WriteThroughLinks(output, spec)
	}
	if err != nil {
		return fmt.Errorf("write the CDI spec: %w; name a place that you may write", err)
	}
	return nil
}
