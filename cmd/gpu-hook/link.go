package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/linkdir"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// staleStatus tells a stale folder from a failure to check it.
const staleStatus = 2

func linkCommand() *cli.Command {
	return &cli.Command{
		Name:      "link",
		Usage:     "keep a folder of links to the driver's libraries",
		ArgsUsage: "DIR",
		Description: "For EESSI, Gentoo Prefix and Nix, whose loaders do not read the host's cache.\n" +
			"Safe to repeat. The folder remembers its capabilities. Example:\n\n  gpu-hook link /opt/eessi/nvidia --capabilities compute,utility,graphics",
		Flags: []cli.Flag{
			capabilitiesFlag(),
			&cli.BoolFlag{Name: "check", Usage: "change nothing, and exit with 2 if the folder is stale", DisableDefaultText: true},
		},
		Action: action(1, 1, link),
	}
}

func link(c *cli.Context, operands []string) error {
	path, err := filepath.Abs(operands[0])
	if err != nil {
		return err
	}
	folder, err := linkdir.Open(path)
	if err != nil {
		return err
	}
	host, supply, err := installedDriver(c, cmp.Or(c.String("capabilities"), folder.Capabilities()))
	if err != nil {
		return err
	}
	if !c.Bool("check") {
		if folder, err = linkdir.Lock(path); err != nil {
			return err
		}
		defer folder.Close()
	}
	changes, err := folder.Compare(linkEntries(host, supply, path))
	switch {
	case err != nil:
		return err
	case !c.Bool("check"):
		return folder.Apply(changes, supply.Request.Capabilities.String())
	case len(changes) > 0:
		first := changes[0]
		return cli.Exit(fmt.Sprintf("%q is stale: %d entries differ, such as %s, which is %s and should be %s; run `gpu-hook link` on it",
			path, len(changes), first.Name, cmp.Or(first.From.String(), "missing"), cmp.Or(first.To.String(), "gone")), staleStatus)
	}
	return nil
}

// installedDriver is for the commands that name the host's libraries and start no container.
func installedDriver(c *cli.Context, capabilities string) (*discover.Host, *plan.Supply, error) {
	host, supply, err := optionsOf(c).supplyForFlags("none", capabilities)
	switch {
	case err != nil:
		return nil, nil, err
	case !supply.Driver(request.NVIDIA).Present():
		return nil, nil, errors.New("no NVIDIA driver is installed on this host; install one first")
	case len(supply.Lacking) > 0:
		return nil, nil, plan.Explain(supply.Driver(request.NVIDIA), supply.Lacking[0])
	}
	return host, supply, nil
}

func linkEntries(host *discover.Host, supply *plan.Supply, folder string) map[string]linkdir.Entry {
	entries, driver := map[string]linkdir.Entry{}, supply.Driver(request.NVIDIA)
	// EESSI reads these two.
	for name, text := range map[string]string{"driver_version.txt": driver.Version, "cuda_version.txt": driver.CUDA.Least} {
		if text != "" {
			entries[name] = linkdir.Entry{Text: text + "\n"}
		}
	}
	for _, library := range supply.DriverLibraries() {
		target := library.HostPath
		if host.Holds(folder) {
			target = host.Inside(target) // the links are for when that tree has booted
		}
		for _, name := range append(library.LoaderNames(), library.Name) {
			entries[name] = linkdir.Entry{Link: target}
		}
	}
	return entries
}
