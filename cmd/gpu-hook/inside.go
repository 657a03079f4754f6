package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
)

// This file is what runs inside an Apptainer container, as its user.

const insideCommand = "inside-apptainer"

func insideApptainerCommand() *cli.Command {
	return &cli.Command{Name: insideCommand, Hidden: true, ArgsUsage: "SUMMARY", Action: action(1, 1, insideApptainer)}
}

func insideApptainer(c *cli.Context, operands []string) error {
	var summary engine.Summary
	if err := json.Unmarshal([]byte(operands[0]), &summary); err != nil {
		return fmt.Errorf("read the driver's summary: %w; run `gpu-hook env apptainer` again", err)
	}
	folders, err := summary.LibraryFolders(os.Environ())
	if err != nil {
		return err
	}
	var s script
	if err := errors.Join(s.prepend("LD_LIBRARY_PATH", folders...), s.prepend("PATH", engine.ApptainerFolder)); err != nil {
		return err
	}
	s.export(foldersVariable, strings.Join(folders, ":"))
	_, err = fmt.Fprint(c.App.Writer, s.String())
	return err
}

const foldersVariable = "GPU_HOOK_FOLDERS"

// ldconfig stands in for the image's. Triton and others learn of libcuda from
// `ldconfig -p`, and a cache bound over the image's would hide its entries.
func ldconfig(args []string) error {
	if !slices.Contains(args, "-p") && !slices.Contains(args, "--print-cache") {
		return errors.New("under `gpu-hook env apptainer`, ldconfig only answers -p; unset APPTAINER_BIND to change the image")
	}
	data, _ := os.ReadFile(ldcache.Path) // an image may have none
	cache, err := ldcache.Decode(data)
	if err != nil {
		cache = new(ldcache.Cache)
	}
	var added []ldcache.Entry
	for folder := range strings.SplitSeq(os.Getenv(foldersVariable)+":"+engine.ApptainerFolder, ":") {
		files, _ := os.ReadDir(folder)
		for _, file := range files {
			if name := file.Name(); elfinfo.IsLibraryName(name) && !slices.ContainsFunc(added, func(e ldcache.Entry) bool { return e.Name == name }) {
				added = append(added, ldcache.Entry{Name: name, Path: folder + "/" + name, Flags: ldcache.FlagsFor(elfinfo.Native())})
			}
		}
	}
	_, err = os.Stdout.WriteString(cache.With(added, func(ldcache.Entry) bool { return false }).Listing())
	return err
}
