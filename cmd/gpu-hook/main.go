// Command gpu-hook gives a container the host's GPU driver.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/engine"
)

// version is set by the Makefile.
var version string

func main() {
	err := run(os.Args)
	if err == nil {
		return
	}
	if err.Error() != "" {
		reportFailure(err)
	}
	if exit, ok := errors.AsType[cli.ExitCoder](err); ok {
		os.Exit(exit.ExitCode())
	}
	os.Exit(1)
}

// run goes by the program's name first, because engines take a path and no arguments.
func run(args []string) error {
	switch name := filepath.Base(args[0]); name {
	case engine.WrapperPrefix + "runc", engine.WrapperPrefix + "crun":
		logrus.SetOutput(io.Discard)
		return wrap(strings.TrimPrefix(name, engine.WrapperPrefix), args[1:])
	case "ldconfig":
		return ldconfig(args[1:])
	}
	// Setting the command line up takes a twentieth of a start, so the usual two calls skip it.
	if devicesOnly := slices.Equal(args[1:], []string{"prestart", "--" + engine.DevicesOnlyFlag}); devicesOnly || slices.Equal(args[1:], []string{"prestart"}) {
		logrus.SetOutput(io.Discard)
		return showToCaller(prestart(options{}, devicesOnly))
	}
	return newApp().Run(args)
}

func newApp() *cli.App {
	app := &cli.App{
		Name:    "gpu-hook",
		Usage:   "give a container the host's GPU driver",
		Version: buildVersion(),
		Flags:   sharedFlags(),
		Commands: []*cli.Command{
			listCommand(), doctorCommand(), planCommand(), installCommand(), uninstallCommand(), cdiCommand(), linkCommand(), envCommand(), prepareCommand(),
			prestartCommand(), precreateCommand(), insideApptainerCommand(),
		},
		// Values such as --env's have commas of their own.
		DisableSliceFlagSeparator: true,
		HideHelpCommand:           true,
		OnUsageError:              usageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // main reports, once
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("unknown command %q; see `gpu-hook --help`", c.Args().First())
			}
			return cli.ShowAppHelp(c)
		},
	}
	for _, command := range app.Commands {
		command.Flags = append(command.Flags, sharedFlags()...)
		command.HideHelpCommand = true
		command.OnUsageError = usageError
	}
	return app
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}
