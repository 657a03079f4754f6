package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/request"
)

// sharedFlags may stand before or after the command. None reads the
// environment, which under some runtimes is the image's.
func sharedFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "host-root", DefaultText: "/", Usage: "read the host's /proc, /sys, /dev and libraries under `DIR`"},
		&cli.BoolFlag{Name: "debug", Usage: "log every step", DisableDefaultText: true},
		&cli.StringFlag{Name: "log", Usage: "append the log to `FILE`"},
	}
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

func capabilitiesFlag() cli.Flag {
	return &cli.StringFlag{Name: "capabilities", Usage: "the driver's features, as a `LIST`, or all", DefaultText: request.DefaultCapabilities.String()}
}

func devicesFlag(usage, byDefault string) cli.Flag {
	return &cli.StringFlag{Name: "devices", Usage: "the `GPUS` to ask for" + usage, DefaultText: byDefault}
}

// given returns the context in which a shared flag was set, wherever it stood.
func given(c *cli.Context, flag string) *cli.Context {
	for _, level := range c.Lineage() {
		if level.IsSet(flag) {
			return level
		}
	}
	return c
}

// action wraps a command that takes from least to most operands.
func action(least, most int, run func(c *cli.Context, operands []string) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		operands, err := readLateFlags(c)
		if c.Bool("help") || c.Bool("h") {
			return cli.ShowCommandHelp(c.Lineage()[1], c.Command.Name)
		}
		if err == nil && (len(operands) < least || len(operands) > most) {
			err = fmt.Errorf("usage: %s", strings.TrimSpace(c.Command.HelpName+" "+c.Command.ArgsUsage))
		}
		if err != nil {
			return usageError(c, err, true)
		}
		if err := openLog(given(c, "log").String("log"), given(c, "debug").Bool("debug")); err != nil {
			return err
		}
		return run(c, operands)
	}
}

// readLateFlags accepts `plan BUNDLE --json`; the cli package stops at BUNDLE.
func readLateFlags(c *cli.Context) (operands []string, err error) {
	for rest := c.Args().Slice(); len(rest) > 0; rest = rest[1:] {
		if !strings.HasPrefix(rest[0], "-") {
			operands = append(operands, rest[0])
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(rest[0], "-"), "=")
		_, isSwitch := c.Value(name).(bool)
		switch {
		case hasValue || c.Value(name) == nil:
		case isSwitch:
			value = "true"
		case len(rest) == 1:
			return nil, fmt.Errorf("--%s needs a value", name)
		default:
			rest = rest[1:]
			value = rest[0]
		}
		if err := c.Set(name, value); err != nil {
			return nil, err
		}
	}
	return operands, nil
}

func usageError(c *cli.Context, err error, _ bool) error {
	return fmt.Errorf("%w; see `%s --help`", err, c.Command.HelpName)
}
