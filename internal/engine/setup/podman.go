package setup

import (
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	hooks "github.com/gpu-hook/gpu-hook/hooks.d"
	"github.com/gpu-hook/gpu-hook/internal/jsontree"
	"github.com/gpu-hook/gpu-hook/internal/request"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

// defaultHooksFolder is the only one that `podman run` and CRI-O read unasked.
const defaultHooksFolder = "/usr/share/containers/oci/hooks.d"

// firstSafePodman no longer copies an image's annotations to its containers.
const firstSafePodman = "4.6"

func (in *installer) installPodman() error {
	folder, err := in.podmanHooksFolder()
	if err != nil {
		return err
	}
	if found := in.podmanVersion(); version.Compare(found, firstSafePodman) < 0 && !in.Force {
		if found == "" {
			found = "of an unknown version"
		}
		in.note("This Podman is %s. Before %s an image can set annotations, and could give itself a GPU, so only CDI is set up.", found, firstSafePodman)
		in.note("Use: podman run --device nvidia.com/gpu=all. If you trust every image, --force adds the hook file too.")
		return nil
	}
	files := []string{hooks.Prestart}
	crioFolder, err := in.crioHooksFolder()
	if err != nil {
		return err
	}
	if folder == crioFolder && in.findProgram("crio") != "" {
		in.note("CRI-O reads %s too, and refuses Podman's precreate stage, so that file is left out.", folder)
	} else {
		files = append(files, hooks.Precreate)
	}
	in.note("Podman needs no restart. Use: podman run --annotation gpu-hook.devices=all, or --device nvidia.com/gpu=all.")
	return in.addHookFiles(folder, files...)
}

func (in *installer) installCRIO() error {
	folder, err := in.crioHooksFolder()
	if err != nil {
		return err
	}
	// Podman's precreate file may be there from before CRI-O came.
	in.remove(path.Join(folder, hooks.Precreate))
	podmanFolder, err := in.podmanHooksFolder()
	if err != nil {
		return err
	}
	if folder == podmanFolder && in.findProgram("podman") != "" && version.Compare(in.podmanVersion(), firstSafePodman) < 0 && !in.Force {
		in.note("An old Podman reads %s too, where an image could use the hook file, so only CDI is set up. --force adds it.", folder)
		return nil
	}
	err = in.addHookFiles(folder, hooks.Prestart)
	in.restart("crio")
	return err
}

// addHookFiles writes the shipped files, with this program's path and flags.
func (in *installer) addHookFiles(folder string, names ...string) error {
	for _, name := range names {
		shipped, err := hooks.Files.ReadFile(name)
		if err != nil {
			return err
		}
		file := jsontree.Parse(shipped)
		file.At("hook", "path").Set(in.Program.Path)
		jsontree.Append(file.At("hook", "args"), in.Program.Flags...)
		text, err := file.Encode("  ")
		if err != nil {
			return err
		}
		in.ownFile(path.Join(folder, name), text)
	}
	return nil
}

func (c *Changes) podmanHooksFolder() (string, error) {
	files := slices.Concat([]string{"/usr/share/containers/containers.conf", "/etc/containers/containers.conf"}, c.glob("/etc/containers/containers.conf.d/*.conf"))
	return c.hooksFolder(files, "engine", "hooks_dir")
}

func (c *Changes) crioHooksFolder() (string, error) {
	return c.hooksFolder(append([]string{"/etc/crio/crio.conf"}, c.glob("/etc/crio/crio.conf.d/*")...), "crio", "runtime", "hooks_dir")
}

// hooksFolder takes the last folder of the last file that sets the key.
func (c *Changes) hooksFolder(files []string, key ...string) (string, error) {
	folder := defaultHooksFolder
	for _, file := range files {
		_, config, err := c.readTOML(file)
		if err != nil {
			return "", err
		}
		folders, _ := lookUp(config, key...).([]any)
		for _, item := range folders {
			if name, ok := item.(string); ok {
				folder = path.Clean(name)
			}
		}
	}
	return folder, nil
}

// podmanVersion returns "" if it cannot tell.
func (in *installer) podmanVersion() string {
	command := exec.Command("podman", "--version")
	if in.Root != "/" {
		// Another architecture's Podman cannot be run, so the package list goes first.
		status, _ := in.read("/var/lib/dpkg/status")
		if found := regexp.MustCompile(`(?m)^Package: podman\n(?:.+\n)*?Version: (?:\d+:)?(\d+\.\d+)`).FindSubmatch(status); found != nil {
			return string(found[1])
		}
		command = &exec.Cmd{Path: in.findProgram("podman"), Args: command.Args, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Chroot: in.Root}}
	}
	output, _ := command.Output()
	return regexp.MustCompile(`\d+\.\d+`).FindString(string(output))
}

// findProgram searches the PATH that systemd gives a daemon.
func (c *Changes) findProgram(name string) string {
	for _, folder := range daemonPath {
		if file := path.Join(folder, name); c.exists(file) {
			return file
		}
	}
	return ""
}

var daemonPath = filepath.SplitList(request.UsualPath)
