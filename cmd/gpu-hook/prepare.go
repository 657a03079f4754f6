package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/atomicfile"
	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

func prepareCommand() *cli.Command {
	return &cli.Command{
		Name:  "prepare",
		Usage: "load NVIDIA's modules and make their device nodes",
		Description: "A freshly booted node has no /dev/nvidia-uvm until some program has used CUDA there.\n" +
			"Does nothing on a node with no NVIDIA GPU. To run it at each boot:\n\n  systemctl enable --now gpu-hook-prepare",
		Action: action(0, 0, prepare),
	}
}

func prepare(c *cli.Context, _ []string) error {
	host, err := optionsOf(c).openHost()
	if err != nil {
		return err
	}
	if _, loaded := host.Majors()["nvidia-uvm"]; !loaded && host.Root() == "/" && len(host.Cards(request.NVIDIA)) > 0 {
		// This loads the main module too. The nodes that can be made still are.
		if output, err := exec.Command("modprobe", "nvidia-uvm").CombinedOutput(); err != nil {
			return errors.Join(makeNodes(host), fmt.Errorf("load nvidia-uvm: %w: %q; install the driver's kernel modules", err, output))
		}
	}
	return makeNodes(host)
}

func makeNodes(host *discover.Host) error {
	nodes, err := host.ExpectedNodes()
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if err := makeNode(node); err != nil {
			return fmt.Errorf("make %s: %w; run this as root", node.HostPath, err)
		}
	}
	return nil
}

// makeNode leaves a node that has the right numbers as it is, with any owner.
func makeNode(node discover.Expected) error {
	if info, err := inode.Stat(node.HostPath); err != nil || !info.Is(unix.S_IFCHR) || info.Major != node.Major || info.Minor != node.Minor {
		err := errors.Join(atomicfile.MkdirAll(filepath.Dir(node.HostPath)), atomicfile.Replace(node.HostPath, func(temporary string) error {
			if err := unix.Mknod(temporary, unix.S_IFCHR, int(unix.Mkdev(node.Major, node.Minor))); err != nil {
				return err
			}
			return errors.Join(os.Chown(temporary, int(node.UID), int(node.GID)), unix.Chmod(temporary, node.Mode&0o777))
		}))
		if err != nil {
			return err
		}
	}
	// Old versions of runc and systemd know a device only by this link.
	return errors.Join(atomicfile.MkdirAll(filepath.Dir(node.LinkPath)), atomicfile.Symlink(".."+node.Name[len("/dev"):], node.LinkPath))
}
