package duckdb

/*
#include <stdint.h>
#include <stdlib.h>

void tarnScalar(void *, void *, void *);
void tarnRowsBind(void *);
void tarnRowsInit(void *);
void tarnRowsNext(void *, void *);
void tarnFree(void *);
*/
import "C"

import (
	"fmt"
	"runtime/cgo"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"tarn/storage/batch"
)

// lend puts a handle on value into C memory, which DuckDB later passes to tarnFree.
func lend(value any) unsafe.Pointer {
	cell := C.malloc(C.sizeof_uintptr_t)
	*(*cgo.Handle)(cell) = cgo.NewHandle(value)
	return cell
}

func borrow[T any](cell unsafe.Pointer) T { return (*cgo.Handle)(cell).Value().(T) }

//export tarnFree
func tarnFree(cell unsafe.Pointer) {
	(*cgo.Handle)(cell).Delete()
	C.free(cell)
}

// reportPanic fails the query. A panic that left a callback would end the process.
func reportPanic[Info any](info Info, setError func(Info, string)) {
	if cause := recover(); cause != nil {
		setError(info, fmt.Sprintf("internal error: %v", cause))
	}
}

// scalarBody computes a function's results for a chunk of arguments, on any of DuckDB's threads.
type scalarBody func(input mapping.DataChunk, output mapping.Vector) error

func registerScalar(connection mapping.Connection, name string, args []batch.Type, result batch.Type, body scalarBody) error {
	function := mapping.CreateScalarFunction()
	defer mapping.DestroyScalarFunction(&function)
	for _, arg := range args {
		withLogicalType(arg, func(t mapping.LogicalType) { mapping.ScalarFunctionAddParameter(function, t) })
	}
	mapping.ScalarFunctionSetSpecialHandling(function) // bodies see NULL arguments
	mapping.ScalarFunctionSetExtraInfo(function, lend(body), C.tarnFree)
	mapping.ScalarFunctionSetFunction(function, C.tarnScalar)
	return addScalar(connection, function, name, result)
}

func addScalar(connection mapping.Connection, function mapping.ScalarFunction, name string, result batch.Type) error {
	mapping.ScalarFunctionSetName(function, name)
	withLogicalType(result, func(t mapping.LogicalType) { mapping.ScalarFunctionSetReturnType(function, t) })
	if mapping.RegisterScalarFunction(connection, function) == mapping.StateError {
		return fmt.Errorf("cannot register function %s", name)
	}
	return nil
}

//export tarnScalar
func tarnScalar(infoPointer, input, output unsafe.Pointer) {
	info := mapping.FunctionInfo{Ptr: infoPointer}
	defer reportPanic(info, mapping.ScalarFunctionSetError)
	body := borrow[scalarBody](mapping.ScalarFunctionGetExtraInfo(info))
	if err := body(mapping.DataChunk{Ptr: input}, mapping.Vector{Ptr: output}); err != nil {
		mapping.ScalarFunctionSetError(info, err.Error())
	}
}

// registerRows adds the table function over rows in memory. Its argument is a handle on a rowSet.
func registerRows(connection mapping.Connection) error {
	function := mapping.CreateTableFunction()
	defer mapping.DestroyTableFunction(&function)
	mapping.TableFunctionSetName(function, rowsFunction)
	withLogicalType(batch.Of(batch.Int64), func(t mapping.LogicalType) { mapping.TableFunctionAddParameter(function, t) })
	mapping.TableFunctionSupportsProjectionPushdown(function, true)
	mapping.TableFunctionSetBind(function, C.tarnRowsBind)
	mapping.TableFunctionSetInit(function, C.tarnRowsInit)
	mapping.TableFunctionSetFunction(function, C.tarnRowsNext)
	if mapping.RegisterTableFunction(connection, function) == mapping.StateError {
		return fmt.Errorf("cannot register function %s", rowsFunction)
	}
	return nil
}

//export tarnRowsBind
func tarnRowsBind(infoPointer unsafe.Pointer) {
	info := mapping.BindInfo{Ptr: infoPointer}
	defer reportPanic(info, mapping.BindSetError)
	argument := mapping.BindGetParameter(info, 0)
	defer mapping.DestroyValue(&argument)
	set := cgo.Handle(mapping.GetInt64(argument)).Value().(*rowSet)
	set.bind(info)
	mapping.BindSetBindData(info, lend(set), C.tarnFree)
}

//export tarnRowsInit
func tarnRowsInit(infoPointer unsafe.Pointer) {
	info := mapping.InitInfo{Ptr: infoPointer}
	defer reportPanic(info, mapping.InitSetError)
	cursor := borrow[*rowSet](mapping.InitGetBindData(info)).open(info)
	mapping.InitSetMaxThreads(info, 1)
	mapping.InitSetInitData(info, lend(cursor), C.tarnFree)
}

//export tarnRowsNext
func tarnRowsNext(infoPointer, output unsafe.Pointer) {
	info := mapping.FunctionInfo{Ptr: infoPointer}
	defer reportPanic(info, mapping.FunctionSetError)
	if err := borrow[*rowCursor](mapping.FunctionGetInitData(info)).next(mapping.DataChunk{Ptr: output}); err != nil {
		mapping.FunctionSetError(info, err.Error())
	}
}
