package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "show this host's GPUs, driver and driver files",
		Description: "Opens no GPU. Example:\n\n  gpu-hook list --host-root /srv/node-image",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      action(0, 0, list),
	}
}

func list(c *cli.Context, _ []string) error {
	settings := optionsOf(c)
	host, err := settings.openHost()
	if err != nil {
		return err
	}
	settings.allVendors, settings.sliceUUIDs = true, true
	found, err := settings.survey(host, nil, &request.Request{Capabilities: request.AllCapabilities | request.HostLibraries | request.Extras})
	if err != nil {
		return err
	}
	drivers := slices.DeleteFunc(found.Drivers, func(d *discover.Driver) bool { return !d.Present() })
	for _, d := range drivers {
		// Few hosts have all the extras.
		d.Missing = slices.DeleteFunc(d.Missing, func(m discover.Missing) bool { return m.Capabilities.HasAny(request.Extras) })
	}
	if c.Bool("json") {
		return printJSON(c.App.Writer, map[string]any{"drivers": drivers})
	}
	out := newReport(c.App.Writer)
	if len(drivers) == 0 {
		out.row("No GPU driver was found.")
	}
	for i, driver := range drivers {
		if i > 0 {
			out.table()
			out.row()
		}
		printDriver(out, driver)
	}
	return out.Flush()
}

func printDriver(out *report, d *discover.Driver) {
	out.row("Driver:", strings.TrimSpace(string(d.Vendor)+" "+d.Version+d.Platform))
	out.row("Kernel module:", cmp.Or(d.Module, "not loaded"))
	if d.Version != "" {
		out.row("Newest CUDA:", d.CUDA.String())
	}
	printGPUs(out, d.GPUs)

	out.table("KIND", "FILE", "CAPABILITIES")
	for _, f := range d.Files {
		out.row(string(f.Kind), cmp.Or(f.HostPath, f.Name+" (written by gpu-hook)"), cmp.Or(f.Capabilities.String(), "needed by "+f.NeededBy))
	}
	out.table("MISSING", "OTHER VERSIONS")
	for _, m := range d.Missing {
		out.row(m.Name, orDash(strings.Join(m.Versions, ", ")))
	}
	out.table("PASSED OVER", "WHY")
	for _, r := range d.PassedOver() {
		out.row(r.HostPath, r.Reason)
	}
}

func printGPUs(out *report, gpus []discover.GPU) {
	out.table("GPU", "MODEL", "UUID", "PCI", "NODE")
	for _, gpu := range gpus {
		out.row(indexText(gpu.Index), gpu.Model, orDash(gpu.UUID), orDash(gpu.PCI), gpu.Node.Name, gpu.Unusable)
		for _, s := range gpu.Slices {
			out.row(indexText(gpu.Index)+":"+indexText(s.Index), fmt.Sprintf("MIG instance %d/%d", s.GPUInstance, s.ComputeInstance), orDash(s.UUID), "",
				s.Nodes[0].Name+" "+s.Nodes[1].Name, s.Unusable)
		}
	}
}

func indexText(index int) string {
	if index < 0 {
		return "-"
	}
	return strconv.Itoa(index)
}

func orDash(text string) string { return cmp.Or(text, "-") }
