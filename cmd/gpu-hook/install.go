package main

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/engine/setup"
)

func setupFlags(more ...cli.Flag) []cli.Flag {
	return append(more,
		&cli.StringFlag{Name: "root", Value: "/", Usage: "change the node image in `DIR`, which need not be booted"},
		&cli.BoolFlag{Name: "dry-run", Usage: "show the changes, and make none", DisableDefaultText: true},
	)
}

func installCommand() *cli.Command {
	return &cli.Command{
		Name:        "install",
		Usage:       "set an engine up to use gpu-hook",
		ArgsUsage:   strings.Join(setup.Engines, "|"),
		Description: "Safe to repeat. Keeps the engine's other settings, restarts nothing, and says what\nto restart. Example:\n\n  gpu-hook install docker",
		Flags: setupFlags(
			&cli.StringFlag{Name: "runtime", DefaultText: "as before, or runc", Usage: "the `RUNTIME` that the wrapper becomes: runc or crun"},
			&cli.BoolFlag{Name: "default", Usage: "docker: make the wrapper the default runtime, so that an image's own variables can ask for GPUs", DisableDefaultText: true},
			&cli.BoolFlag{Name: "force", Usage: "podman: add the hook file even if Podman lets an image set annotations", DisableDefaultText: true},
		),
		Action: action(1, 1, func(c *cli.Context, operands []string) error { return changeSetup(c, operands[0], setup.Install) }),
	}
}

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name:        "uninstall",
		Usage:       "undo install",
		ArgsUsage:   strings.Join(setup.Engines, "|"),
		Description: "Removes only what install made. Example:\n\n  gpu-hook uninstall docker --dry-run",
		Flags:       setupFlags(),
		Action:      action(1, 1, func(c *cli.Context, operands []string) error { return changeSetup(c, operands[0], setup.Uninstall) }),
	}
}

func changeSetup(c *cli.Context, engineName string, prepare func(string, setup.Options) (*setup.Changes, error)) error {
	root, err := filepath.Abs(c.String("root"))
	if err != nil {
		return err
	}
	settings := optionsOf(c)
	program, err := settings.program()
	if err != nil {
		return err
	}
	changes, err := prepare(engineName, setup.Options{
		Root: root, Program: program, Runtime: c.String("runtime"), Default: c.Bool("default"), Force: c.Bool("force"),
		CDISpecs: func() (engine.CDISpecs, error) { return settings.cdiSpecs(program, "", false) },
	})
	if err != nil {
		return err
	}
	prefix := ""
	if c.Bool("dry-run") {
		prefix = "would "
	} else if err := changes.Apply(); err != nil {
		return err
	}
	for _, change := range changes.List {
		fmt.Fprintln(c.App.Writer, prefix+printable(change.String()))
	}
	if len(changes.List) == 0 {
		fmt.Fprintln(c.App.Writer, "Nothing to change.")
	}
	printNotes(c.App.Writer, changes)
	return nil
}

func printNotes(w io.Writer, changes *setup.Changes) {
	for _, note := range changes.Notes {
		fmt.Fprintln(w, printable(note))
	}
}
