package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

func envCommand() *cli.Command {
	return &cli.Command{
		Name:      "env",
		Usage:     "print shell settings for Apptainer, bubblewrap, a build or LD_PRELOAD",
		ArgsUsage: "apptainer|bwrap|build|preload",
		Description: "apptainer  gives `apptainer exec` the GPUs, with no --nv\n" +
			"bwrap      a file of arguments that does so for bubblewrap\n" +
			"build      where the CUDA toolkit and its stubs are, on a node with or without a driver\n" +
			"preload    the smallest LD_PRELOAD that gives any loader the driver\n\n" +
			"Example:\n\n  eval \"$(gpu-hook env apptainer)\"",
		Flags: []cli.Flag{
			devicesFlag(", for apptainer and bwrap", "all"),
			capabilitiesFlag(),
			&cli.StringFlag{Name: "rootfs", Usage: "the `DIR` that bwrap will bind on /", DefaultText: "/"},
		},
		Action: action(1, 1, env),
	}
}

func env(c *cli.Context, operands []string) error {
	write, known := map[string]func(*cli.Context, *script) error{
		"apptainer": envApptainer, "bwrap": envBwrap, "build": envBuild, "preload": envPreload,
	}[operands[0]]
	if !known {
		return fmt.Errorf("there are no settings for %q; use one of %s", operands[0], c.Command.ArgsUsage)
	}
	// All or nothing, because the output goes to eval.
	var s script
	if err := write(c, &s); err != nil {
		return err
	}
	_, err := io.WriteString(c.App.Writer, s.String())
	return err
}

// script is text for a POSIX shell, in which names of the host stay text.
type script struct{ strings.Builder }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func (s *script) comment(format string, args ...any) {
	fmt.Fprintln(s, "#", printable(fmt.Sprintf(format, args...)))
}

func (s *script) export(name, value string) { fmt.Fprintf(s, "export %s=%s\n", name, quote(value)) }

// prepend puts paths before whatever a colon-separated list already holds.
func (s *script) prepend(name string, paths ...string) error {
	for _, path := range paths {
		if strings.Contains(path, ":") {
			return fmt.Errorf("%s cannot hold %q, because colons separate its items; move that file", name, path)
		}
	}
	fmt.Fprintf(s, "export %s=%s\"${%[1]s:+:$%[1]s}\"\n", name, quote(strings.Join(paths, ":")))
	return nil
}

func envPreload(c *cli.Context, s *script) error {
	_, supply, err := installedDriver(c, c.String("capabilities"))
	if err != nil {
		return err
	}
	var paths []string
	for _, library := range supply.Preloads() {
		if strings.Contains(library.HostPath, " ") {
			return fmt.Errorf("LD_PRELOAD cannot hold %q, because of its space; use `gpu-hook link` instead", library.HostPath)
		}
		paths = append(paths, library.HostPath)
	}
	if len(paths) == 0 {
		return fmt.Errorf("%s cannot work through LD_PRELOAD; use `gpu-hook link` instead", supply.Request.Capabilities)
	}
	return s.prepend("LD_PRELOAD", paths...)
}
