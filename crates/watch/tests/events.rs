//! All ways to watch report the same calls of real programs.

use kfarm_watch::{Answer, Call, Method, Stops, Watch};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;

const WAYS: [Stops; 3] = [
    Stops::Filtered(Method::Notify),
    Stops::Filtered(Method::Ptrace),
    Stops::EveryCall,
];

/// The script's exit status, and its calls, each with whether the loader made it.
fn watch(stops: Stops, folder: &Path, script: &str) -> (Option<i32>, Vec<(Call, bool)>) {
    let (sender, calls) = mpsc::channel();
    let (ended, end) = mpsc::channel();
    let watch = Watch::new(stops, move |event| {
        let answer = match &event.call {
            Call::Overwrite(path) | Call::Update(path) => Answer::Follow(path.clone()),
            Call::Read(path) if path.ends_with("hidden") => Answer::Missing,
            _ => Answer::GoOn,
        };
        sender.send((event.call, event.by_loader)).unwrap();
        answer
    });
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).current_dir(folder);
    let watching = watch
        .attach(&mut command, false, move || ended.send(()).unwrap())
        .unwrap();
    let mut child = command.spawn().unwrap();
    end.recv().unwrap();
    let status = child.wait().unwrap();
    drop(watching);
    (status.code(), calls.try_iter().collect())
}

#[test]
fn each_kind_of_call_is_seen_in_children_and_after_a_change_of_folder() {
    for method in WAYS {
        let folder = tempfile::tempdir().unwrap();
        let long = format!("{}x", "deep/".repeat(300));
        let script = format!(
            "echo a > new; echo b >> new; cat new > /dev/null; [ -f {long} ]; [ -h link ]; mv new moved
            mkdir sub; rm moved; cd sub; (cat inner 2> /dev/null); echo * > /dev/null; exit 7"
        );
        let (status, calls) = watch(method, folder.path(), &script);
        assert_eq!(status, Some(7));
        let sub = folder.path().canonicalize().unwrap().join("sub");
        for wanted in [
            Call::Overwrite("new".into()),
            Call::Update("new".into()),
            Call::Write {
                path: "new".into(),
                offset: Some(0),
                bytes: b"a\n".into(),
            },
            Call::Write {
                path: "new".into(),
                offset: None,
                bytes: b"b\n".into(),
            },
            Call::Read("new".into()),
            Call::Stat(long.into()),
            Call::ReadLink("link".into()),
            Call::Rename {
                old: "new".into(),
                new: "moved".into(),
            },
            Call::Remove("moved".into()),
            Call::Read(sub.join("inner")),
            Call::List(sub),
        ] {
            let wanted = (wanted, false);
            assert!(calls.contains(&wanted), "{method:?}:  {wanted:?}");
        }
        assert!(calls.contains(&(Call::Read("/etc/ld.so.cache".into()), true)));
        assert!(calls.iter().any(
            |(call, _)| matches!(call, Call::Execute(_, words) if words == &["mv", "new", "moved"])
        ));
    }
}

#[test]
fn signals_reach_a_watched_process() {
    for method in WAYS {
        let handled = "trap 'exit 3' USR1; kill -USR1 $$; exit 4";
        assert_eq!(watch(method, Path::new("/"), handled).0, Some(3));
        assert_eq!(watch(method, Path::new("/"), "kill -KILL $$").0, None);
    }
}

#[test]
fn a_call_that_is_answered_finds_nothing() {
    for method in WAYS {
        let folder = tempfile::tempdir().unwrap();
        let script = "touch hidden shown; cat shown || exit 9; cat hidden 2> /dev/null";
        assert_eq!(
            watch(method, folder.path(), script).0,
            Some(1),
            "{method:?}"
        );
    }
}

/// dash handles `SIGCHLD` without `SA_RESTART`.
#[test]
fn a_signal_fails_no_call() {
    let script = "for n in $(seq 300); do true & for m in 1 2 3 4 5 6 7 8; do [ -d / ] || exit 1; done; done";
    for method in WAYS {
        assert_eq!(
            watch(method, Path::new("/"), script).0,
            Some(0),
            "{method:?}"
        );
    }
}

#[test]
fn a_filtered_program_shows_the_variables_that_it_asks_for() {
    for &method in Method::ALL {
        assert_eq!(Watch::first_working(&[method]), Some(method));
        let script = "QUOTING_STYLE=c ls /dev/null | grep -q '^\"'";
        let (status, calls) = watch(Stops::Filtered(method), Path::new("/"), script);
        assert_eq!(status, Some(0));
        assert!(calls.contains(&(Call::ShowsVariables, false)));
        assert!(calls.contains(&(Call::Variable("QUOTING_STYLE".into()), false)));
    }
}

/// A failed start makes the standard library wait for the child, and that wait can take a stop from the tracer.
#[test]
fn a_start_that_fails_under_signals_does_not_hang() {
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || {
        let works = (0..1500).all(|_| Watch::first_working(&[Method::Ptrace]).is_some());
        sender.send(works)
    });
    let start = std::time::Instant::now();
    while start.elapsed().as_secs() < 60 {
        // Every process ignores this signal, but a traced one stops for it.
        rustix::process::kill_current_process_group(rustix::process::Signal::URG).unwrap();
        if let Ok(works) = ended.recv_timeout(std::time::Duration::from_micros(20)) {
            return assert!(works);
        }
    }
    panic!("a start hangs");
}
