package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/atomicfile"
	"github.com/gpu-hook/gpu-hook/internal/engine"
)

func envBwrap(c *cli.Context, s *script) error {
	_, supply, err := optionsOf(c).supplyForFlags(cmp.Or(c.String("devices"), "all"), c.String("capabilities"))
	if err != nil {
		return err
	}
	// bwrap passes this shell's variables on, and must not write to the image.
	spec := supply.Spec
	spec.Process.Env, spec.Root.Readonly = os.Environ(), true
	root, err := preview(spec, cmp.Or(c.String("rootfs"), "/"))
	if err != nil {
		return err
	}
	defer root.Close()
	p, err := planFor(root, supply)
	if err != nil {
		return err
	}
	args, err := engine.BwrapArguments(root, spec.Root.Path, p, keepFile)
	if err != nil {
		return err
	}
	for _, warning := range p.Warnings {
		s.comment("%s", warning)
	}
	// A file, because a shell would split and expand the names in a variable.
	file, err := keepFile("bwrap-arguments", []byte(strings.Join(args, "\x00")+"\x00"))
	if err != nil {
		return err
	}
	s.comment(`bwrap --ro-bind %s / --dev /dev --proc /proc --args 9 COMMAND 9<"$GPU_HOOK_BWRAP"`, spec.Root.Path)
	s.export("GPU_HOOK_BWRAP", file)
	return nil
}

// keepFile stores a file in the user's cache folder. Its name follows from its
// contents, so nodes that share a home never disturb each other.
func keepFile(name string, content []byte) (string, error) {
	folder, err := os.UserCacheDir()
	if err == nil {
		folder = filepath.Join(folder, "gpu-hook", fmt.Sprintf("%.12x", sha256.Sum256(content)))
		err = atomicfile.MkdirAll(folder)
	}
	file := filepath.Join(folder, name)
	if _, absent := os.Stat(file); err == nil && absent != nil {
		err = atomicfile.Write(file, content)
	}
	if err != nil {
		return "", fmt.Errorf("keep a file in the cache folder: %w; set XDG_CACHE_HOME to a folder that you may write", err)
	}
	return file, nil
}
