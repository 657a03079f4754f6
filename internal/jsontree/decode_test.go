package jsontree

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// A spec that we read differently from the runtime could give the wrong GPU.
func FuzzDecode(f *testing.F) {
	bundles, _ := filepath.Glob("../../testdata/bundles/*/config.json")
	if len(bundles) == 0 {
		f.Fatal("no sample bundles")
	}
	for _, name := range bundles {
		text, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
	for _, seed := range []string{
		``, `null`, `[]`, `5`, `{"root": {`, ` {"Root": {"PATH": "a", "readOnly": true}} `, `{"root": {"path": "a"}, "root": {"readonly": true}}`,
		`{"mounts": [{"type": "a"}, {}], "mounts": [{"source": "b"}]}`, `{"mounts": [{}], "mounts": null}`, `{"mounts": [null, {"options": []}]}`, `{"mounts": {}}`,
		`{"annotations": {"a": "1", "a": "2", "A": "\u00e9\ud83d"}}`, `{"r\u006fot": {"path": "\\\n"}}`, "{\"root\": {\"path\": \"\xff\xfe\"}}", `{"-": "a", "ociVersion": 1}`,
		`{"devices": [{"major": -1, "minor": 1e3}]}`, `{"devices": [{"major": 195, "minor": null}]}`, `{"env": "A=1"}`, `{"env": ["A=1", null]}`, strings.Repeat("[", 20_000),
	} {
		f.Add(seed)
	}
	type document struct {
		Version     string `json:"ociVersion"`
		Hidden      string `json:"-"`
		Annotations map[string]string
		Root        specs.Root
		Mounts      []specs.Mount
		Env         []string
		Devices     []specs.LinuxDeviceCgroup
		Linux       struct{ Devices []specs.LinuxDevice }
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got, want document
		err, wantErr := Decode([]byte(text), &got), json.Unmarshal([]byte(text), &want)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
	})
}
