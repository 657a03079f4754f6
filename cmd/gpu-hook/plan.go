package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

func planCommand() *cli.Command {
	return &cli.Command{
		Name:        "plan",
		Usage:       "show what the hook would do to a bundle, and why",
		ArgsUsage:   "BUNDLE",
		Description: "Changes nothing. Example:\n\n  gpu-hook plan ./bundle --json",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      action(1, 1, showPlan),
	}
}

func showPlan(c *cli.Context, operands []string) error {
	spec, err := request.ReadSpec(operands[0])
	if err != nil {
		return err
	}
	_, supply, err := optionsOf(c).supplyFor(spec)
	if err != nil {
		return err
	}
	p := new(plan.Plan)
	if supply != nil {
		root, err := image.Preview(spec)
		if err != nil {
			return err
		}
		defer root.Close()
		if p, err = planFor(root, supply); err != nil {
			return err
		}
	}
	if c.Bool("json") {
		return printJSON(c.App.Writer, p)
	}
	out := newReport(c.App.Writer)
	printPlan(out, p)
	return out.Flush()
}

func printPlan(out *report, p *plan.Plan) {
	if p.Request == nil {
		out.row("The bundle asks for no GPU, or has NVIDIA's hook for it, so the hook would change nothing. To ask, set the annotation " + request.DevicesAnnotation + ".")
		return
	}
	for _, grant := range p.Request.Granted {
		out.row("Request:", fmt.Sprintf("device %d:%d, in the spec", grant.Major, grant.Minor))
	}
	for _, ask := range p.Request.Asks {
		out.row("Request:", ask.String())
	}
	out.row("Capabilities:", p.Request.Capabilities.String())
	if p.Driver != "" {
		out.row("NVIDIA driver:", p.Driver)
	}
	if l := p.Library("libcuda.so.1"); l != nil {
		out.row("libcuda:", l.Path+": "+l.Reason)
	}
	for _, loser := range p.Losers {
		out.row("Not used:", loser.Path+": "+loser.Reason)
	}
	for _, warning := range p.Warnings {
		out.row("Warning:", warning)
	}
	printGPUs(out, p.GPUs)

	out.table("STEP", "IN THE CONTAINER", "FROM", "WHY")
	links := func(links []plan.Link) {
		for _, l := range links {
			out.row("link", l.Path, l.Target, l.Reason)
		}
	}
	mounts := func(step string, mounts ...plan.Mount) {
		for _, m := range mounts {
			if !m.IsBind() {
				m.Source = m.Device
			}
			out.row(step, m.Destination, m.Source, m.Reason)
		}
	}
	links(p.Fallbacks)
	mounts("shadow", p.Shadows...)
	mounts("mount", p.Folder)
	mounts("bind", p.Mounts...)
	links(p.Links)
	for _, f := range p.Files {
		out.row("write", f.Path, fmt.Sprintf("%d bytes", len(f.Content)), f.Reason)
	}
	mounts("cover", p.Covers...)
	for _, d := range p.Devices {
		if !d.InSpec {
			out.row("allow", d.Path, fmt.Sprintf("c %d:%d %s", d.Major, d.Minor, d.Access), "lets the container open it")
		}
	}
}
