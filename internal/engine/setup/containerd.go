package setup

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const containerdConfig = "/etc/containerd/config.toml"

// Our lines go at the end of the file, between marks, so that its comments and
// layout stay as they are.
const (
	blockStart = "# Added by `gpu-hook install containerd`, which rewrites these lines.\n"
	blockEnd   = "# End of gpu-hook's lines.\n"
)

const versionLine = "version = 2\n"

// containerdFile is the configuration without our lines.
type containerdFile struct {
	text   []byte
	config map[string]any
	// runtimes is the key of the table of CRI's runtime handlers.
	runtimes []string
}

// defaultHandler is named in the table above the handlers.
func (f containerdFile) defaultHandler() string {
	name, _ := lookUp(lookUp(f.config, f.runtimes[:3]...), "default_runtime_name").(string)
	return name
}

func (c *Changes) readContainerd() (file containerdFile, withBlock []byte, err error) {
	if withBlock, _, err = c.readTOML(containerdConfig); err != nil {
		return file, nil, err
	}
	marks := strings.ReplaceAll(regexp.QuoteMeta(blockStart)+`.*?`+regexp.QuoteMeta(blockEnd), "\n", `\r?\n`)
	file.text = regexp.MustCompile(`(?s)(\r?\n)?`+marks).ReplaceAll(withBlock, nil)
	if err := toml.Unmarshal(file.text, &file.config); err != nil {
		return file, nil, c.doesNotParse(containerdConfig, err)
	}
	plugin := "io.containerd.grpc.v1.cri"
	switch format, _ := file.config["version"].(int64); {
	case format >= 3:
		plugin = "io.containerd.cri.v1.runtime"
	case format < 2 && len(file.config) > 0:
		plugin = "cri"
	}
	file.runtimes = []string{"plugins", plugin, "containerd", "runtimes"}
	return file, withBlock, nil
}

func (in *installer) installContainerd() error {
	file, withBlock, err := in.readContainerd()
	if err != nil {
		return err
	}
	handlers, _ := lookUp(file.config, file.runtimes...).(map[string]any)
	if handlers[runtimeName] != nil {
		return fmt.Errorf("%q has a runtime %s that gpu-hook did not add; remove it, then run this again", in.resolve(containerdConfig), runtimeName)
	}
	var block bytes.Buffer
	if len(file.config) == 0 {
		// Outside the marks, because tables that are added later depend on it.
		file.text = append([]byte(versionLine), file.text...)
	}
	// The handler is the default one with another program, so SystemdCgroup and the like carry over.
	model, _ := handlers[file.defaultHandler()].(map[string]any)
	if model["runtime_type"] != nil && model["runtime_type"] != runcShim || model == nil {
		model, _ = handlers["runc"].(map[string]any)
	}
	handler, options := map[string]any{}, map[string]any{}
	maps.Copy(handler, model)
	if inherited, ok := handler["options"].(map[string]any); ok {
		maps.Copy(options, inherited)
	}
	handler["runtime_type"], handler["options"], options["BinaryName"] = runcShim, options, wrapperPath(in.Runtime)
	if len(handlers) == 0 {
		// containerd 1 forgets its built-in handler once a file names any.
		writeTable(&block, append(slices.Clone(file.runtimes), "runc"), map[string]any{"runtime_type": runcShim})
	}
	writeTable(&block, append(slices.Clone(file.runtimes), runtimeName), handler)

	edited := slices.Concat(file.text, []byte("\n"+blockStart), block.Bytes(), []byte(blockEnd))
	if err := toml.Unmarshal(edited, new(map[string]any)); err != nil {
		return fmt.Errorf("%q cannot take another runtime: %w; write its runtimes as [tables], then run this again", in.resolve(containerdConfig), err)
	}
	in.record.CreatedConfig = in.record.CreatedConfig || withBlock == nil
	in.write(containerdConfig, edited)
	in.note("Kubernetes: use a RuntimeClass with the handler gpu-hook, or CDI (containerd 1.7 needs enable_cdi = true).")
	in.note("ctr: add --runc-binary %s, or --device nvidia.com/gpu=all.", wrapperPath(in.Runtime))
	in.restart("containerd")
	return nil
}

const runcShim = "io.containerd.runc.v2"

// writeTable gives each table its full name, and opens none above it: the file
// may have done so already, and TOML allows that once.
func writeTable(out *bytes.Buffer, key []string, table map[string]any) {
	quoted := make([]string, len(key))
	for i, part := range key {
		quoted[i] = fmt.Sprintf("%q", part)
	}
	isTable := func(_ string, value any) bool { _, ok := value.(map[string]any); return ok }
	values := maps.Clone(table)
	maps.DeleteFunc(values, isTable)
	text, _ := toml.Marshal(values) // they came from TOML
	fmt.Fprintf(out, "[%s]\n%s", strings.Join(quoted, "."), text)
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if inner, ok := table[name].(map[string]any); ok {
			writeTable(out, append(slices.Clone(key), name), inner)
		}
	}
}

func (in *installer) uninstallContainerd() error {
	file, withBlock, err := in.readContainerd()
	switch {
	case err != nil || withBlock == nil:
		return err
	case file.defaultHandler() == runtimeName:
		return fmt.Errorf("%q makes %s the default runtime; choose another there, then run this again", in.resolve(containerdConfig), runtimeName)
	case string(file.text) == versionLine && in.earlier.CreatedConfig:
		in.remove(containerdConfig)
	default:
		in.write(containerdConfig, file.text)
	}
	in.restart("containerd")
	return nil
}
