package setup

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/glob"
	"github.com/gpu-hook/gpu-hook/systemd"
)

const cdiFolder = "/etc/cdi"

// PutCDI writes each vendor's spec into a folder, unless another tool describes
// that vendor's devices: engines refuse a name that two files define.
func (c *Changes) PutCDI(folder string, specs map[string][]byte) error {
	for _, vendor := range slices.Sorted(maps.Keys(specs)) {
		file := path.Join(folder, engine.CDIFileName(vendor))
		other, err := c.otherCDI(folder, vendor)
		switch {
		case err != nil:
			return err
		case other != "":
			c.note("%s already describes %s, so that stays. To use gpu-hook's instead, remove it and run this again.", other, engine.CDIKind(vendor))
			c.remove(file)
		default:
			c.write(file, specs[vendor])
		}
	}
	return nil
}

func (c *Changes) otherCDI(folder, vendor string) (string, error) {
	kind := regexp.MustCompile(`kind["']?\s*:\s*["']?` + regexp.QuoteMeta(engine.CDIKind(vendor)) + `["'\s]`)
	for _, file := range slices.Concat(c.glob(glob.Escape(folder)+"/*"), c.glob("/var/run/cdi/*")) {
		if extension := path.Ext(file); extension != ".json" && extension != ".yaml" || path.Base(file) == engine.CDIFileName(vendor) {
			continue
		}
		if text, err := c.read(file); err != nil || kind.Match(text) {
			return file, err
		}
	}
	return "", nil
}

// installCDI also has each boot write the specs again, for the GPUs that the
// node has then.
func (in *installer) installCDI() error {
	const unit = "/etc/systemd/system/" + systemd.CDIUnitName
	command := systemd.Quote(append([]string{in.Program.Path}, in.Program.Flags...)...)
	in.ownFile(unit, []byte(strings.ReplaceAll(systemd.CDIUnit, "/usr/bin/gpu-hook", command)))
	in.ownLink("/etc/systemd/system/multi-user.target.wants/"+systemd.CDIUnitName, unit)
	in.own(path.Join(cdiFolder, engine.CDIFileName("*")))
	if in.Root != "/" {
		return nil
	}
	specs, err := in.CDISpecs()
	if err != nil {
		in.note("There is no CDI spec yet: %v, then run this again.", err)
		return nil
	}
	return in.PutCDI(cdiFolder, specs)
}
