package jsontree

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Decode fills a value as json.Unmarshal does, and so reads a spec as runc does.
// It only keeps structs from that package, whose set-up for each type would add
// up to a tenth of a start. No struct may embed another.
func Decode(document []byte, into any) error {
	if !json.Valid(document) {
		return json.Unmarshal(document, new(any))
	}
	return decode(gjson.ParseBytes(document), reflect.ValueOf(into).Elem())
}

func decode(value gjson.Result, into reflect.Value) (err error) {
	switch kind := into.Kind(); {
	case kind == reflect.Struct && value.IsObject():
		for key, member := range value.ForEach {
			if field := fieldFor(into, key.Str); field.IsValid() {
				if err := decode(member, field); err != nil {
					return fmt.Errorf("%s: %w", key.Str, err)
				}
			}
		}
	case kind == reflect.Slice && value.IsArray():
		into.SetLen(0) // of a repeated key, the last counts
		for _, item := range value.ForEach {
			into.Grow(1)
			into.SetLen(into.Len() + 1)
			if err := decode(item, into.Index(into.Len()-1)); err != nil {
				return err
			}
		}
		if into.Len() == 0 {
			into.Set(reflect.MakeSlice(into.Type(), 0, 0))
		}
	case kind == reflect.String && value.Type == gjson.String && !strings.Contains(value.Raw, `\`) && utf8.ValidString(value.Str):
		into.SetString(value.Str)
	default:
		err = json.Unmarshal([]byte(value.Raw), into.Addr().Interface())
	}
	return err
}

func fieldFor(object reflect.Value, key string) reflect.Value {
	for i := range object.NumField() {
		field := object.Type().Field(i)
		if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag != "-" && strings.EqualFold(key, cmp.Or(tag, field.Name)) {
			return object.Field(i)
		}
	}
	return reflect.Value{}
}
