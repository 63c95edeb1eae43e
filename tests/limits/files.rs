//! Small files that claim huge tensors, and files that are too large.

use std::fs::{self, File};
use std::io::{Cursor, Write};
use std::sync::atomic::Ordering::Relaxed;

use eingraph::{AnyArray, DType, Error, Graph, Session, feeds};
use zip::CompressionMethod::{Deflated, Stored};

use crate::counting::PEAK;
use crate::proto::{GraphDef, integers, node};
use crate::{CAP, assert_fails, assert_usable, confined, confined_to, import};

/// No claim has been allocated, not even as untouched pages.
#[track_caller]
fn assert_frugal() {
    assert!(PEAK.load(Relaxed) < 4 << 20, "{PEAK:?}");
}

fn npy(shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape},), }}\n");
    let len = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &len[..], header.as_bytes()].concat()
}

#[test]
fn an_npy_file_that_claims_too_much() {
    confined(|| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.npy");
        let read = |bytes: &[u8]| {
            fs::write(&path, bytes).unwrap();
            AnyArray::read_npy(&path)
        };
        assert_fails(read(&npy("100000000")), "needs 400000000 bytes, but 0");
        assert_fails(read(&npy("4611686018427387904")), "truncated");
        assert_fails(read(&npy("4294967296, 4294967296")), "too large to address");
        assert_fails(
            read(&npy("0, 4294967296, 4294967296")),
            "too large to address",
        );
        let header = read(b"\x93NUMPY\x02\x00\xff\xff\xff\xff");
        assert_fails(header, "claims 4294967295 bytes, and may have 65535");
        assert_frugal();

        // The file is as long as it says, and all but its header is a hole.
        let header = npy(&(CAP / 4).to_string());
        fs::write(&path, &header).unwrap();
        let file = File::options().write(true).open(&path).unwrap();
        file.set_len((header.len() + CAP) as u64).unwrap();
        assert_fails(AnyArray::read_npy(&path), "not enough memory");
        Ok(())
    });
}

#[test]
fn an_npz_file_that_claims_too_much() {
    confined(|| {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut rng) = (folder.path().join("x.npz"), fastrand::Rng::with_seed(1));
        let header = npy("25000000");
        let noise: Vec<u8> = (0..100_000).map(|_| rng.u8(..)).collect();
        for (method, lies, expected) in [
            (Stored, &[][..], "needs 100000000 bytes, but 100000 follow"),
            (Stored, &[24], "which the file cannot hold"),
            (Stored, &[20, 24], "which the file cannot hold"),
            (Deflated, &[], "needs 100000000 bytes, but 100000 follow"),
            // Deflate could give that much, and this stream does not.
            (Deflated, &[24], "at `x`"),
        ] {
            let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
            let options = zip::write::SimpleFileOptions::default().compression_method(method);
            zip.start_file("x.npy", options).unwrap();
            zip.write_all(&[&header[..], &noise].concat()).unwrap();
            let mut bytes = zip.finish().unwrap().into_inner();
            // The compressed size is at 20 in the central header, and the full size at 24. The local
            // header has them two bytes sooner.
            let central = bytes.windows(4).rposition(|x| x == b"PK\x01\x02").unwrap();
            let claim = (header.len() as u32 + 100_000_000).to_le_bytes();
            for at in lies.iter().flat_map(|at| [central + at, at - 2]) {
                bytes[at..][..4].copy_from_slice(&claim);
            }
            fs::write(&path, bytes).unwrap();
            assert_fails(eingraph::read_npz(&path), expected);
        }
        assert_frugal();
        Ok(())
    });
}

#[test]
fn a_checkpoint_that_claims_too_much() {
    confined(|| {
        let (graph, folder) = (Graph::new(), tempfile::tempdir().unwrap());
        graph.unset_variable("w", DType::F32, [CAP / 4])?;
        let (session, path) = (Session::new(&graph), folder.path().join("w.safetensors"));
        let load = |shape: &str, bytes: usize, held: usize| {
            let header = format!(
                r#"{{"w":{{"dtype":"F32","shape":[{shape}],"data_offsets":[0,{bytes}]}}}}"#
            );
            let len = (header.len() as u64).to_le_bytes();
            fs::write(&path, [&len, header.as_bytes()].concat()).unwrap();
            let file = File::options().write(true).open(&path).unwrap();
            file.set_len((8 + header.len() + held) as u64).unwrap();
            session.load(&path)
        };
        let shape = (CAP / 4).to_string();
        assert_fails(load(&shape, CAP, 4), "truncated");
        assert_fails(load(&shape, 4, 4), "malformed");
        assert_fails(load("4294967296,4294967296", 0, 0), "malformed");
        for (len, expected) in [
            (100_000_000_u64, "calls for 100000008 bytes, but it has 10"),
            (
                100_000_001,
                "claims 100000001 bytes, and may have 100000000",
            ),
        ] {
            fs::write(&path, [&len.to_le_bytes()[..], b"{}"].concat()).unwrap();
            assert_fails(session.load(&path), expected);
        }
        assert_frugal();
        assert_fails(load(&shape, CAP, CAP), "not enough memory");
        assert_usable(&session);
        Ok(())
    });
}

#[test]
fn a_graph_def_that_claims_too_much() {
    confined(|| {
        let file = |shape: &[i64], values: &[i32]| GraphDef::of([integers("y", shape, values)]);
        assert_fails(
            import(&file(&[1 << 32, 1 << 32], &[1]).bytes()),
            "too large to address",
        );
        assert_fails(import(&file(&[1; 257], &[1]).bytes()), "may have 256 axes");
        // A node, and a string in a node, whose lengths are 2⁶³ - 1.
        let endless = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
        for start in [&[0x0a][..], &[0x0a, 10, 0x0a]] {
            assert_fails(import(&[start, &endless].concat()), "truncated");
        }

        // In TensorFlow a short list of values repeats its last, so these are sound.
        let mut files = vec![file(&[1 << 40], &[]), file(&[1 << 20, 1 << 20], &[1, 2])];
        let sides = || integers("sides", &[2], &[1 << 20]);
        let fill = node("y", "Fill", &["sides", "x"]);
        files.push(GraphDef::of([sides(), integers("x", &[], &[1]), fill]));
        let tile = node("y", "Tile", &["x", "sides"]);
        files.push(GraphDef::of([sides(), integers("x", &[1, 1], &[1]), tile]));
        let graphs = files.iter().map(|file| import(&file.bytes()));
        let graphs = graphs.collect::<eingraph::Result<Vec<_>>>()?;
        assert_frugal();
        for graph in graphs {
            let session = Session::new(&graph);
            let outcome = session.run("y", feeds![]);
            assert!(matches!(outcome, Err(Error::OutOfMemory { .. })));
            assert_usable(&session);
        }
        Ok(())
    });
}

#[test]
#[allow(
    unsafe_code,
    reason = "it takes pages from the system that it never touches"
)]
fn a_graph_def_of_2_gib_is_refused_unread() {
    confined_to(3 * CAP, || {
        // `vec!` would have the counting allocator write every zero.
        let layout = std::alloc::Layout::array::<u8>(1 << 31).unwrap();
        // SAFETY: the size is not zero, the bytes are zeroed, and they are never freed.
        let zeros = unsafe {
            let start = std::alloc::GlobalAlloc::alloc_zeroed(&std::alloc::System, layout);
            assert!(!start.is_null());
            std::slice::from_raw_parts(start, layout.size())
        };
        assert_fails(
            import(zeros),
            "2147483648 bytes, and protobuf allows less than 2 GiB",
        );
        Ok(())
    });
}
