//! Both methods report the same calls of real programs.

use kfarm_watch::{Call, Method, Watch};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;

/// The script's exit status, and its calls, each with whether the loader made it.
fn watch(method: Method, folder: &Path, script: &str) -> (Option<i32>, Vec<(Call, bool)>) {
    let (sender, calls) = mpsc::channel();
    let (ended, end) = mpsc::channel();
    let watch = Watch::new(method, move |event| {
        sender.send((event.call, event.by_loader)).unwrap()
    });
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).current_dir(folder);
    let watching = watch
        .attach(&mut command, move || ended.send(()).unwrap())
        .unwrap();
    let mut child = command.spawn().unwrap();
    if watching.ends_before_wait() {
        end.recv().unwrap();
    }
    let status = child.wait().unwrap();
    drop(watching);
    (status.code(), calls.try_iter().collect())
}

#[test]
fn each_kind_of_call_is_seen_in_children_and_after_a_change_of_folder() {
    for &method in Method::ALL {
        assert_eq!(Watch::first_working(&[method]), Some(method));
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
            Call::Modify("new".into()),
            Call::Read("new".into()),
            Call::Stat(long.into()),
            Call::ReadLink("link".into()),
            Call::Replace("moved".into()),
            Call::Remove("moved".into()),
            Call::Read(sub.join("inner")),
            Call::List(sub),
        ] {
            let wanted = (wanted, false);
            assert!(calls.contains(&wanted), "{method}: {wanted:?}");
        }
        assert!(calls.contains(&(Call::Read("/etc/ld.so.cache".into()), true)));
        assert!(calls.iter().any(
            |(call, _)| matches!(call, Call::Execute(_, words) if words == &["mv", "new", "moved"])
        ));
    }
}

#[test]
fn signals_reach_a_watched_process() {
    for &method in Method::ALL {
        let handled = "trap 'exit 3' USR1; kill -USR1 $$; exit 4";
        assert_eq!(watch(method, Path::new("/"), handled).0, Some(3));
        assert_eq!(watch(method, Path::new("/"), "kill -KILL $$").0, None);
    }
}
