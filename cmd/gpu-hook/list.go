package main

import (
	"cmp"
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
	_, driver, err := optionsOf(c).discoverFor(&request.Request{Capabilities: request.AllCapabilities})
	if err != nil {
		return err
	}
	drivers := []*discover.Driver{}
	if driver.Version != "" {
		drivers = append(drivers, driver)
	}
	if c.Bool("json") {
		return printJSON(c.App.Writer, map[string]any{"drivers": drivers})
	}
	out := newReport(c.App.Writer)
	if len(drivers) == 0 {
		out.row("No GPU driver was found.")
	}
	for _, driver := range drivers {
		printDriver(out, driver)
	}
	return out.Flush()
}

func printDriver(out *report, d *discover.Driver) {
	out.row("Driver:", d.Vendor+" "+d.Version)
	out.row("Kernel module:", cmp.Or(d.Module, "not loaded"))
	out.row("Newest CUDA:", d.CUDA.String())
	printGPUs(out, d.GPUs)

	out.table("KIND", "FILE", "CAPABILITIES")
	for _, f := range d.Files {
		out.row(string(f.Kind), f.HostPath, cmp.Or(f.Capabilities.String(), "needed by "+f.NeededBy))
	}
	out.table("MISSING", "OTHER VERSIONS")
	for _, m := range d.Missing {
		out.row(m.Name, orDash(strings.Join(m.Versions, ", ")))
	}
	out.table("PASSED OVER", "WHY")
	for _, r := range d.Rejected {
		out.row(r.HostPath, r.Reason)
	}
}

func printGPUs(out *report, gpus []discover.GPU) {
	out.table("GPU", "MODEL", "UUID", "PCI", "NODE")
	for _, gpu := range gpus {
		index := strconv.Itoa(gpu.Index)
		if gpu.Unusable != "" {
			index = "-"
		}
		out.row(index, gpu.Model, orDash(gpu.UUID), gpu.PCI, gpu.Node.Name, gpu.Unusable)
	}
}

func orDash(text string) string { return cmp.Or(text, "-") }
