//! NumPy's `.npy` files.

use std::fs;
use std::io::ErrorKind;

use eingraph::{AnyArray, Error, Result, c64, read_npy, write_npy};
use ndarray::{Array, Array1, Array2, ArrayD, Ix0, Ix1, Ix2, Ix3, IxDyn, array, s};

use crate::{assert_refused, fixture, samples, scratch};

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    let len = u16::try_from(header.len()).unwrap().to_le_bytes();
    [b"\x93NUMPY\x01\x00", &len[..], header.as_bytes(), data].concat()
}

fn header(descriptor: &str, shape: &str) -> String {
    format!("{{'descr': {descriptor}, 'fortran_order': False, 'shape': {shape}, }}\n")
}

#[track_caller]
fn check_reads(header: &str, data: &[u8], expected: impl Into<AnyArray>) {
    let (_directory, path) = scratch();
    fs::write(&path, npy(header, data)).unwrap();
    assert_eq!(AnyArray::read_npy(&path), Ok(expected.into()));
}

#[track_caller]
fn check_refused(bytes: &[u8], expected: &str) {
    let (_directory, path) = scratch();
    fs::write(&path, bytes).unwrap();
    assert_refused(AnyArray::read_npy(&path), &path, expected);
}

#[test]
fn every_element_type_comes_back() -> Result<()> {
    let (_directory, path) = scratch();
    let deep = ArrayD::from_elem(vec![1; 64], 2.5).into();
    for array in samples().map(|(_, array)| array).into_iter().chain([deep]) {
        eingraph::write_npy(&path, &array)?;
        assert_eq!(AnyArray::read_npy(&path)?, array);
    }
    Ok(())
}

#[test]
fn any_view_or_scalar_is_written_in_one_call() -> Result<()> {
    let (_directory, path) = scratch();
    let whole = Array2::from_shape_fn((211, 301), |(i, j)| (i * 1000 + j) as f32);
    let row = whole.row(3);
    for view in [
        whole.view(),
        whole.t(),
        whole.slice(s![..;-1, 5..;-3]),
        whole.slice(s![7..7, ..;-1]),
        row.broadcast((4, 301)).unwrap(),
    ] {
        write_npy(&path, view)?;
        assert_eq!(read_npy::<f32, Ix2>(&path)?, view);
    }
    write_npy(&path, &[[1, 2], [3, 4]])?;
    assert_eq!(
        read_npy::<i32, IxDyn>(&path)?,
        array![[1, 2], [3, 4]].into_dyn()
    );
    for bits in [(-0.0_f64).to_bits(), f64::NAN.to_bits() + 5] {
        write_npy(&path, f64::from_bits(bits))?;
        assert_eq!(read_npy::<f64, Ix0>(&path)?[()].to_bits(), bits);
    }
    Ok(())
}

#[test]
fn files_from_numpy_read_correctly_and_ours_have_the_same_bytes() -> Result<()> {
    let counting = Array::from_shape_fn((2, 3, 4), |(i, j, k)| (i * 12 + j * 4 + k) as f64);
    let read = |name: &str| AnyArray::read_npy(fixture("foreign").join(name));
    assert_eq!(read("fortran_big_endian.npy")?, counting.clone().into());
    assert_eq!(
        read("version_2_half.npy")?,
        counting.mapv(|x| x as f32).into()
    );
    let complex = counting.mapv(|x| c64::new(x, -0.5 - x));
    assert_eq!(read("complex_big_endian.npy")?, complex.into());

    let (_directory, path) = scratch();
    write_npy(&path, &counting.mapv(|x| x as i32))?;
    assert_eq!(
        fs::read(path).unwrap(),
        fs::read(fixture("foreign/plain.npy")).unwrap()
    );
    Ok(())
}

#[test]
fn small_and_unsigned_integers_widen() {
    let check = |code: &str, data: &[u8], expected: AnyArray| {
        check_reads(&header(&format!("'{code}'"), "(1,)"), data, expected);
    };
    check("|i1", &[0xfe], array![-2].into());
    check("|u1", &[0xfe], array![254].into());
    check(">i2", &[0xff, 0xfe], array![-2].into());
    check("<u2", &[0xfe, 0xff], array![65534].into());
    check("<u4", &[0xff; 4], array![4_294_967_295_i64].into());
    check(">u8", &i64::MAX.to_be_bytes(), array![i64::MAX].into());
    check("|b1", &[7], array![true].into());
    check_refused(
        &npy(&header("'<u8'", "()"), &[0xff; 8]),
        "too large for i64",
    );
}

#[test]
fn every_half_float_widens_exactly() -> Result<()> {
    let (_directory, path) = scratch();
    let data: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    fs::write(&path, npy(&header("'<f2'", "(65536,)"), &data)).unwrap();
    let values: Array1<f64> = read_npy(&path)?;
    assert_eq!(values.len(), 65536);
    for (bits, value) in (0..).zip(values) {
        let magnitude = match (bits >> 10 & 31, f64::from(bits & 1023) / 1024.0) {
            (31, 0.0) => f64::INFINITY,
            (31, _) => f64::NAN,
            (0, fraction) => fraction / 16384.0,
            (exponent, fraction) => (1.0 + fraction) * f64::from(1 << exponent) / 32768.0,
        };
        assert_eq!(value.is_sign_negative(), bits >= 0x8000);
        assert!(value.abs() == magnitude || value.is_nan() && magnitude.is_nan());
    }
    Ok(())
}

#[test]
fn headers_of_other_writers_are_understood() {
    for header in [
        r#"{"shape":(1,2),"fortran_order":True,"descr":"|u1"}"#,
        "{'descr': 'u1', 'fortran_order': False, 'shape': (1L, 2L), }   \n",
        " { 'descr' : '=u1' , 'fortran_order' : False , 'shape' : ( 1 , 2 , ) } ",
    ] {
        check_reads(header, &[1, 2], array![[1, 2]]);
    }
}

#[test]
fn every_spelling_of_a_type_is_understood() {
    let ((_directory, path), data) = (scratch(), Vec::from_iter(1..=16));
    let read = |descriptor: &str| {
        fs::write(
            &path,
            npy(&header(&format!("'{descriptor}'"), "(1,)"), &data),
        )
        .unwrap();
        AnyArray::read_npy(&path)
    };
    for (usual, letters, names) in [
        ("b1", "?", "bool bool_"),
        ("i1", "b", "int8 byte"),
        ("i2", "h", "int16 short"),
        ("i4", "i", "int32 intc"),
        ("i8", "qlnp", "int64 longlong long intp int int_"),
        ("u1", "B", "uint8 ubyte"),
        ("u2", "H", "uint16 ushort"),
        ("u4", "I", "uint32 uintc"),
        ("u8", "QLNP", "uint64 ulonglong ulong uintp uint"),
        ("f2", "e", "float16 half"),
        ("f4", "f", "float32 single"),
        ("f8", "d", "float64 double float f08"),
        ("c8", "F", "complex64 csingle"),
        ("c16", "D", "complex128 cdouble complex"),
    ] {
        for order in ["", "<", ">", "=", "|"] {
            let expected = read(&format!("{order}{usual}")).unwrap();
            for letter in letters.chars() {
                assert_eq!(read(&format!("{order}{letter}")).as_ref(), Ok(&expected));
            }
        }
        for name in names.split(' ') {
            assert_eq!(read(name), read(usual), "{name}");
        }
    }
    for unknown in ["", "<", "g", "c", "f16", "b2", "ql", "<float64"] {
        assert_refused(read(unknown), &path, "elements of type");
    }
}

#[test]
fn what_numpy_cannot_read_is_not_written() {
    let (_directory, path) = scratch();
    let deep = ArrayD::from_elem(vec![1; 65], 2.5);
    assert_refused(
        write_npy(&path, &deep),
        &path,
        "65 axes, and NumPy reads at most 64",
    );
    let vast = Array2::<f64>::zeros((0, 1 << 60));
    assert_refused(write_npy(&path, &vast), &path, "too large for NumPy");
    assert!(!path.exists());
    // Release 0.1 wrote such files.
    check_reads(
        &header("'<f8'", &format!("({})", "1, ".repeat(65))),
        &2.5_f64.to_le_bytes(),
        deep,
    );
}

#[test]
fn another_type_or_rank_than_the_callers_is_refused() -> Result<()> {
    let (_directory, path) = scratch();
    write_npy(&path, &[1.0, 2.0])?;
    assert_refused(
        read_npy::<f32, Ix1>(&path),
        &path,
        "expected f32, but it holds f64",
    );
    assert_refused(
        read_npy::<f64, Ix3>(&path),
        &path,
        "expected 3 axes, but its shape is [2]",
    );
    Ok(())
}

#[test]
fn a_bad_file_gets_a_clear_error() {
    let with = |descriptor: &str, shape: &str| npy(&header(descriptor, shape), &[0; 8]);
    check_refused(b"", "not a .npy file");
    check_refused(b"1.0, 2.0, 3.0\n", "not a .npy file");
    check_refused(b"PK\x03\x04 and so on", ".npz");
    check_refused(b"\x93NUMPY\x09\x00\x00\x00", "version 9.0");
    check_refused(
        b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
        "claims 4294967295 bytes",
    );
    check_refused(&with("'<f8'", "(2,)"), "needs 16 bytes, but 8 follow");
    check_refused(&with("'<f8'", "(1000000, 1000000)"), "truncated");
    check_refused(&with("'<f8'", "(4294967296, 4294967296)"), "too large");
    check_refused(&with("'<f8'", "(0, 4294967296, 4294967296)"), "too large");
    check_refused(&with("'<f8'", "(-1,)"), "header is malformed");
    check_refused(&with("'<f8'", &"(".repeat(50_000)), "header is malformed");
    check_refused(&with("'|O'", "()"), "elements of type \"|O\"");
    check_refused(&with("'<U2'", "()"), "elements of type \"<U2\"");
    check_refused(&with("[('a', '<f8')]", "()"), "records");

    let (directory, absent) = scratch();
    let outcome = AnyArray::read_npy(&absent);
    assert!(matches!(
        outcome,
        Err(Error::File {
            kind: ErrorKind::NotFound,
            ..
        })
    ));
    assert_refused(
        AnyArray::read_npy(&directory),
        directory.path(),
        "cannot read",
    );
}

#[test]
fn no_cut_is_accepted_and_no_changed_byte_panics() {
    let (_directory, path) = scratch();
    let whole = fs::read(fixture("foreign/version_2_half.npy")).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for position in 0..whole.len() {
        fs::write(&path, &whole[..position]).unwrap();
        let fault = if position < 6 {
            "not a .npy"
        } else {
            "truncated"
        };
        assert_refused(AnyArray::read_npy(&path), &path, fault);
        for byte in [b'9', b'\'', 0xe9, rng.u8(..)] {
            let mut changed = whole.clone();
            changed[position] = byte;
            fs::write(&path, changed).unwrap();
            assert!(matches!(
                AnyArray::read_npy(&path),
                Ok(_) | Err(Error::File { .. })
            ));
        }
    }
}
