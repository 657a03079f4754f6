package setup

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/glob"
	"github.com/gpu-hook/gpu-hook/internal/request"
	"github.com/gpu-hook/gpu-hook/systemd"
)

const cdiFolder = "/etc/cdi"

// PutCDI writes each vendor's spec into a folder, unless another tool describes
// that vendor's devices: engines refuse a name that two files define.
func (c *Changes) PutCDI(folder string, specs engine.CDISpecs) error {
	for _, vendor := range request.Vendors {
		file := path.Join(folder, engine.CDIFileName(vendor))
		other, err := c.otherCDI(folder, vendor)
		switch {
		case err != nil:
			return err
		case specs[vendor] == nil:
			c.remove(file)
		case other != "":
			c.note("%s already describes %s, so that stays. To use gpu-hook's instead, remove it and run this again.", other, engine.CDIKind(vendor))
			c.remove(file)
		default:
			c.write(file, specs[vendor])
		}
	}
	return nil
}

func (c *Changes) otherCDI(folder string, vendor request.Vendor) (string, error) {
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

// installCDI also has each boot make the nodes and write the specs again, for the
// GPUs that the node has then.
func (in *installer) installCDI() error {
	command := systemd.Quote(append([]string{in.Program.Path}, in.Program.Flags...)...)
	for _, name := range systemd.BootUnits {
		shipped, err := systemd.Files.ReadFile(name)
		if err != nil {
			return err
		}
		const units = "/etc/systemd/system/"
		in.ownFile(units+name, []byte(strings.ReplaceAll(string(shipped), "/usr/bin/gpu-hook", command)))
		in.ownLink(units+"multi-user.target.wants/"+name, units+name)
	}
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
