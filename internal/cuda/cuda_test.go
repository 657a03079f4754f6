package cuda

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/internal/version"
)

func TestSupportedBy(t *testing.T) {
	for driver, want := range map[string]string{
		"580.178.04": "13.0", "470.256.02": "11.4", "600.1": "13.2 to 13.3", "700.1": "13.4 or later", "340.1": "9.0 or earlier", "": "unknown",
	} {
		if got := SupportedBy(driver).String(); got != want {
			t.Errorf("%s: got %s, want %s", driver, got, want)
		}
	}
}

func TestCheck(t *testing.T) {
	system := func(driver, model, capability string) System {
		return System{Driver: driver, CUDA: SupportedBy(driver), GPU: GPU{model, capability}}
	}
	h100, geforce := system("550.144.03", "NVIDIA H100 PCIe", "9.0"), system("550.144.03", "NVIDIA GeForce RTX 4090", "8.9")
	unknown := system("700.1", "Unknown", "")
	const image = "cuda>=12.8 brand=tesla,driver>=535,driver<536 brand=tesla,driver>=550,driver<551"
	for _, c := range []struct {
		system            System
		requirement, want string
	}{
		{h100, image, "<nil> <nil>"},
		{geforce, image, "&{cuda>=12.8 cuda 12.4 2}"},
		{h100, "", "<nil> <nil>"},
		{h100, " CUDA=12.4,,driver>550.99  ", "<nil> <nil>"},
		{h100, "cuda>=12.10", "cuda 12.4"},
		{h100, "driver<550", "driver 550.144.03"},
		{h100, "arch!=9", "arch 9.0"},
		{h100, "arch<=9,brand!=GeForce", "<nil> <nil>"},
		{h100, "brand=geforce", "another brand"},
		{geforce, "brand!=GeForce", "that brand"},
		{unknown, "cuda>=14,arch>=12,brand=tesla,brand!=tesla", "<nil> <nil>"},
		{unknown, "cuda<13", "13.4 or later"},
		{h100, "cuda", "unknown key"},
		{h100, "cuda>=", "no comparison of versions"},
		{h100, "cuda=>12", "no comparison of versions"},
		{h100, "brand>tesla", "no comparison of brands"},
	} {
		if got := fmt.Sprint(c.system.Check(c.requirement)); !strings.Contains(got, c.want) {
			t.Errorf("%q on %v: got %s, want %s", c.requirement, c.system, got, c.want)
		}
	}
}

func TestWhichGPUsQualifyForCompat(t *testing.T) {
	compat, err := ParseCompat("570.1", []byte(`{"CUDA version":"12.8","driver":[470,535]}`+"\x00"))
	if err != nil {
		t.Fatal(err)
	}
	for model, qualifies := range map[string]bool{
		"NVIDIA H100 80GB HBM3": true, "Tesla T4": true, "A100-SXM4-40GB": true, "NVIDIA RTX A6000": true, "Quadro RTX 8000": true, "GRID A100D-40C": true,
		"NVIDIA GeForce RTX 3090": false, "NVIDIA TITAN RTX": false, "NVS 810": false, "Unknown": false, "NVIDIA Graphics Device": false,
	} {
		if objection := compat.Objection("535.1", []GPU{{Model: model}}); (objection == "") != qualifies {
			t.Errorf("%s: %q", model, objection)
		}
	}
	if objection := compat.Objection("470.1", []GPU{{Model: "Unknown"}}); objection != "" {
		t.Errorf("the host's CUDA 11 could not serve either, yet: %s", objection)
	}
}

func FuzzRequirement(f *testing.F) {
	f.Add("cuda>=12.8 brand=tesla,driver>=535,driver<536 arch!=7.5,brand!=geforce")
	f.Fuzz(func(t *testing.T, requirement string) {
		known := System{Driver: "550.144.03", CUDA: Exactly("12.4"), GPU: GPU{"NVIDIA H100", "9.0"}}
		unmet, err := known.Check(requirement)
		if unmet != nil && (err != nil || !strings.Contains(requirement, unmet.Term)) {
			t.Fatalf("%q gave %v and %v", requirement, unmet, err)
		}
		// Knowing less of a host must never turn a start into a refusal.
		if lessKnown, _ := (System{}).Check(requirement); lessKnown != nil {
			t.Fatalf("%q refuses a host of which nothing is known: %v", requirement, lessKnown)
		}
	})
}

func FuzzCompatNote(f *testing.F) {
	f.Add([]byte(`{"format":1,"CUDA version":"13.2","driver":[535,570,580],"device":[1,2]}` + "\x00"))
	f.Fuzz(func(t *testing.T, note []byte) {
		compat, err := ParseCompat("595.45.04", note)
		if err == nil && (!version.Valid(compat.CUDA.Least) || compat.Objection("610.1", nil) == "" || compat.Objection("580.1", []GPU{{Model: "GeForce"}}) == "") {
			t.Fatalf("%q gave %+v, which beats a newer host or runs on a consumer card", note, compat)
		}
	})
}
