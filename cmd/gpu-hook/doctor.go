package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/doctor"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/engine/setup"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:      "doctor",
		Usage:     "find out why a GPU program does not work",
		ArgsUsage: "[--rootfs DIR [PROGRAM]]",
		Description: "Checks the host and, with --rootfs, which libraries a program in that image would\n" +
			"load. Runs nothing from the image. Exits with 1 on a fault. Example:\n\n" +
			"  gpu-hook doctor --rootfs \"$(podman image mount IMAGE)\" --env LD_LIBRARY_PATH=/opt/lib python3",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "rootfs", Usage: "check the image that is unpacked in `DIR`"},
			devicesFlag(", or void to see the image without the hook", "all, or auto on a node with no GPU"),
			capabilitiesFlag(),
			&cli.StringSliceFlag{Name: "env", Usage: "a variable of the container, as `NAME=VALUE`, or NAME to take yours", KeepSpace: true},
			&cli.BoolFlag{Name: "read-only", Usage: "the container's root is read-only", DisableDefaultText: true},
			jsonFlag(),
		},
		Action: action(0, 1, runDoctor),
	}
}

func runDoctor(c *cli.Context, operands []string) error {
	if len(operands) > 0 && c.String("rootfs") == "" {
		return fmt.Errorf("%q is looked for in an image; add --rootfs DIR, or --rootfs / for this machine's own", operands[0])
	}
	spec := specFromFlags(c.String("devices"), c.String("capabilities"))
	spec.Process.Args, spec.Root.Readonly = operands, c.Bool("read-only")
	start := doctor.Start{Spec: spec}
	if len(operands) > 0 && elfinfo.IsLibraryName(path.Base(operands[0])) {
		start.Library, spec.Process.Args = operands[0], nil
	}
	for _, variable := range c.StringSlice("env") {
		if !strings.Contains(variable, "=") {
			variable += "=" + os.Getenv(variable)
		}
		spec.Process.Env = append(spec.Process.Env, variable)
	}
	report, err := diagnose(c, start)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		err = printJSON(c.App.Writer, report)
	} else {
		printDiagnosis(c.App.Writer, report)
	}
	if err == nil && report.Faults > 0 {
		return cli.Exit("", 1)
	}
	return err
}

func diagnose(c *cli.Context, start doctor.Start) (*doctor.Report, error) {
	spec := start.Spec
	asked := c.String("devices") != "" || spec.Getenv(request.DevicesVariable)+spec.Getenv(request.AMDDevicesVariable) != ""
	if !asked {
		spec.Annotations[request.DevicesAnnotation] = string(request.Auto)
	}
	settings := optionsOf(c)
	host, err := settings.openHost()
	if err != nil {
		return nil, err
	}
	wanted, err := request.FromSpec(spec, request.Words)
	if err != nil {
		return nil, err
	}
	settings.allVendors = true
	situation, err := settings.survey(host, spec, cmp.Or(wanted, &request.Request{Capabilities: request.DefaultCapabilities}))
	if err != nil {
		return nil, err
	}
	var gpus []discover.GPU
	for _, driver := range situation.Drivers {
		gpus = append(gpus, driver.GPUs...)
	}
	if !asked && len(gpus) > 0 {
		wanted.Asks[0].Mode = request.All
	}
	report := new(doctor.Report)
	report.CheckHost(host, situation.Drivers, !asked && c.String("rootfs") == "")
	var staleCDI []string
	// A job sees only its own GPUs, and an image that is not booted none.
	if len(gpus) > 0 && !slices.ContainsFunc(gpus, func(gpu discover.GPU) bool { return gpu.Unusable != "" }) {
		if specs, err := optionsOf(c).cdiSpecs(engine.Program{}, "", false); err == nil {
			staleCDI = setup.StaleCDI(host.Root(), specs)
		}
	}
	report.CheckEngines(setup.Inspect(host.Root()), staleCDI)

	var supply *plan.Supply
	if wanted != nil {
		supply, start.Refusal = plan.Choose(situation)
	}
	if c.String("rootfs") == "" {
		if asked && start.Refusal != nil {
			report.CheckRequest(start)
		}
		return report, nil
	}
	if start.Root, err = preview(spec, c.String("rootfs")); err != nil {
		return nil, err
	}
	defer start.Root.Close()
	if supply != nil {
		start.Plan, start.Refusal = planFor(start.Root, supply)
	}
	if report.CheckRequest(start); start.Refusal == nil {
		report.CheckProgram(start)
	}
	return report, nil
}

func printDiagnosis(w io.Writer, report *doctor.Report) {
	labels := map[doctor.Level]string{doctor.OK: "ok", doctor.Note: "note", doctor.Fault: "FAULT"}
	line := func(label, text string) { fmt.Fprintf(w, "  %-5s  %s\n", label, printable(text)) }
	for _, section := range report.Sections {
		fmt.Fprintln(w, printable(section.Title))
		for _, finding := range section.Findings {
			line(labels[finding.Level], finding.Text)
			for _, detail := range finding.Details {
				line("", "  "+detail)
			}
			if finding.Fix != "" {
				line("", "  fix:   "+finding.Fix)
			}
		}
		fmt.Fprintln(w)
	}
	switch report.Faults {
	case 0:
		fmt.Fprintln(w, "No faults.")
	case 1:
		fmt.Fprintln(w, "1 fault.")
	default:
		fmt.Fprintf(w, "%d faults.\n", report.Faults)
	}
}
