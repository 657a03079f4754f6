package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// startupScript first does what Apptainer would have done for a bare root, had
// this script not made its folder exist.
const startupScript = `if ! test -f /.singularity.d/env/99-base.sh; then
	export PATH="${PATH:-` + request.UsualPath + `}"
	if test -f /environment; then . /environment; fi
	. /.inject-apptainer-env.sh
fi
eval "$(%s/gpu-hook %s %s)"
`

// envApptainer cannot know the image, so it also sends this program in, to make
// the choices that depend on the image when the container starts.
func envApptainer(c *cli.Context, s *script) error {
	_, supply, err := optionsOf(c).supplyForFlags(cmp.Or(c.String("devices"), "all"), c.String("capabilities"))
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	summary, err := json.Marshal(engine.SummaryOf(supply))
	if err != nil {
		return err
	}
	startup, err := keepFile("startup.sh", fmt.Appendf(nil, startupScript, engine.ApptainerFolder, insideCommand, quote(string(summary))))
	if err != nil {
		return err
	}
	files, binds, err := engine.ApptainerSettings(supply, self, startup, keepFile)
	if err != nil {
		return err
	}
	for name, items := range map[string][]string{"APPTAINER_CONTAINLIBS": files, "APPTAINER_BIND": binds} {
		if at := slices.IndexFunc(items, func(item string) bool { return strings.Contains(item, ",") || strings.Count(item, ":") > 1 }); at >= 0 {
			return fmt.Errorf("%s cannot hold %q; move that file to a path with no comma or colon", name, items[at])
		}
	}
	s.replaceOwn("APPTAINER_CONTAINLIBS", files)
	s.replaceOwn("APPTAINER_BIND", binds)
	return nil
}

// replaceOwn sets a comma-separated list to the user's items and these, without
// those of an earlier eval.
func (s *script) replaceOwn(name string, items []string) {
	record := "GPU_HOOK_" + name
	earlier := strings.Split(os.Getenv(record), ",")
	users := slices.DeleteFunc(strings.Split(os.Getenv(name), ","), func(item string) bool { return item == "" || slices.Contains(earlier, item) })
	s.export(name, strings.Join(append(users, items...), ","))
	s.export(record, strings.Join(items, ","))
}
