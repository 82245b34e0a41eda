package record

import (
	"cmp"
	"iter"
	"reflect"
	"strconv"
)

// Formats is a format for each kind of record. Zero stands for format 1.
type Formats struct {
	Function  int `json:"function,omitempty"`
	Events    int `json:"events,omitempty"`
	Secret    int `json:"secret,omitempty"`
	Namespace int `json:"namespace,omitempty"`
	Providers int `json:"providers,omitempty"`
	Token     int `json:"token,omitempty"`
	Domain    int `json:"domain,omitempty"`
	Encrypted int `json:"encrypted,omitempty"`
}

// Readable is the newest formats that this release reads.
var Readable = Formats{Function: 3, Events: 1, Secret: 1, Namespace: 1, Providers: 1, Token: 1, Domain: 1, Encrypted: 1}

// FormatIn returns the format of T's kind.
func FormatIn[T Value](formats Formats) int {
	var format int
	switch any((*T)(nil)).(type) {
	case *Function:
		format = formats.Function
	case *Events:
		format = formats.Events
	case *Secret:
		format = formats.Secret
	case *Namespace:
		format = formats.Namespace
	case *Providers:
		format = formats.Providers
	case *Token:
		format = formats.Token
	case *Domain:
		format = formats.Domain
	case *Encrypted:
		format = formats.Encrypted
	}
	return cmp.Or(format, 1)
}

// FormatOf returns the oldest format that holds all of v, which may be nil, and the field that asks for it.
func FormatOf[T Value](v *T) (format int, field string) {
	format = 1
	for added := range addedFields(reflect.ValueOf(v)) {
		if added.format > format {
			format, field = added.format, added.name
		}
	}
	return format, field
}

// ClearNewer empties the fields of v that the format lacks.
func ClearNewer[T Value](v *T, format int) {
	for added := range addedFields(reflect.ValueOf(v)) {
		if added.format > format {
			added.value.SetZero()
		}
	}
}

// addedField is a field that came after format 1, as its tag says: `format:"2"`.
// So is an older field with a value that came later, as its type says.
type addedField struct {
	name   string
	format int
	value  reflect.Value
}

// addedFields yields those within v that are not empty.
func addedFields(v reflect.Value) iter.Seq[addedField] {
	return func(yield func(addedField) bool) { walkFields(v, yield) }
}

func walkFields(v reflect.Value, yield func(addedField) bool) bool {
	switch v.Kind() {
	case reflect.Pointer:
		return walkFields(v.Elem(), yield)
	case reflect.Slice:
		for i := range v.Len() {
			if !walkFields(v.Index(i), yield) {
				return false
			}
		}
	case reflect.Map:
		for _, value := range v.Seq2() {
			if !walkFields(value, yield) {
				return false
			}
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !field.IsExported() || value.IsZero() {
				continue
			}
			if format := formatOfField(field, value); format > 1 && !yield(addedField{field.Name, format, value}) {
				return false
			}
			if !walkFields(value, yield) {
				return false
			}
		}
	}
	return true
}

func formatOfField(field reflect.StructField, value reflect.Value) int {
	if tag, added := field.Tag.Lookup("format"); added {
		format, _ := strconv.Atoi(tag)
		return format
	}
	if versioned, ok := reflect.TypeAssert[interface{ RecordFormat() int }](value); ok {
		return versioned.RecordFormat()
	}
	return 1
}
