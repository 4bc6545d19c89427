"""Labels as users save them."""

import numpy as np
import pytest


def table(head, row, order=list):
    """Saves a line for each sample, with its number as {i} and its class as {c}."""

    def save(path, classes):
        rows = [row.format(i=i, c=c, next=i + 1, far=7 * i % 97) for i, c in enumerate(classes)]
        path.write_text("\n".join([head, *order(rows)]) + "\n")

    return save


LABEL_FORMS = {
    "windows.txt": lambda p, y: p.write_bytes(
        ("\ufeff" + "".join(f"{c}\r\n" for c in y) + "\r\n").encode()
    ),
    "savetxt.txt": np.savetxt,
    "heading.csv": lambda p, y: np.savetxt(p, y, "%d", header="label", comments=""),
    "column.npy": lambda p, y: np.save(p, y[:, None].astype(np.uint8)),
    "one_hot.npy": lambda p, y: np.save(p, np.eye(10)[y]),
    "beside_data.npz": lambda p, y: np.savez(p, x=np.zeros(3), labels=y),
    "pandas.csv": table(",label", "{i},{c}"),
    "pandas_unnamed.csv": table(",0", "{i},{c}"),
    "pandas_split.csv": table(",digit", "{far},{c}"),
    "pandas_printed.txt": table("    label", "{i}     {c}"),
    "r.csv": table('"","x"', '"{next}",{c}'),
    "numbered.tsv": table("", "{i}\t{c}"),
    "extra_columns.csv": table("id,Class ID,width,label", '{i},{c},28,"coat, long"'),
    "confidence.csv": table("", "{c},0.9{i},test"),
    "spreadsheet.csv": table("Test set;;\n;;\nlabel;note;", "{c};;"),
}


@pytest.mark.parametrize("name", LABEL_FORMS)
def test_each_form_of_labels_gives_the_same_score(cimc, digital, few, tmp_path, name):
    LABEL_FORMS[name](tmp_path / name, few.classes)
    result = cimc.json("run", digital.program, "--input", few.data, "--labels", tmp_path / name)
    assert result["top1"] == np.mean(digital.run(few.data)["scores"].argmax(1) == few.classes) > 0.8


@pytest.fixture(scope="module")
def folder(session_cimc, few):
    (folder := session_cimc.path("") / "val").mkdir(parents=True)
    for i, image in enumerate(few.images):
        np.save(folder / f"a {i}.npy", image)
    return folder


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("filename,label", "a {i}.npy,{c}"),
        ("", "a {i}.npy {c}"),
        ("", "{c};val\\a {i}"),
        (",path,label,name,height", '{far},"val/a {i}.npy",{c},coat,28'),
    ],
)
def test_labels_that_name_their_files_may_come_in_any_order(cimc, digital, few, folder, head, row):
    table(head, row, reversed)(labels := cimc.path(".csv"), few.classes)
    named = cimc.json("run", digital.program, "--input", folder, "--labels", labels)
    plain = cimc.json("run", digital.program, "--input", few.data, "--labels", few.labels)
    assert named["top1"] == plain["top1"]


def test_names_beside_one_array_are_taken_in_order_with_a_warning(cimc, digital, few):
    table("filename,label", "{i}.png,{c}")(labels := cimc.path(".csv"), few.classes)
    run = ["run", digital.program, "--input", few.data, "--labels"]
    assert cimc.json(*run, labels)["top1"] == cimc.json(*run, few.labels)["top1"]
    assert "column 'filename' names no file" in cimc.attempt(*run, labels).stderr


@pytest.mark.parametrize(
    ("save", "words"),
    [
        (table("file,label", "b {i}.npy,{c}"), "such as 'b 0.npy', but not"),
        (table("file,label\na 3.npy,1", "a {i}.npy,{c}"), ":6: 'a 3.npy' has a label already"),
        (table("file,label,width", "a {i}.npy,coat,28"), ":2: 'coat' in column 'label' is not"),
        (table("file,label\nb.npy,", "a {i}.npy,{c}"), ":2: there is no class in"),
        (table(",label", "{c},"), ":2: there is no class in column 'label'"),
        (table("", "{i},coat"), "'coat' in column 2 is not a class"),
        (table("file,kind,guess", "a {i}.npy,{c},{c}"), "column 'kind' and column 'guess' could"),
        (table(",label", "{i},{c}", reversed), "column 1 numbers the rows, but they are not in"),
        (table("0", "{c}"), "header=False"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(cimc, digital, few, folder, save, words):
    save(labels := cimc.path(".csv"), few.classes)
    assert words in cimc.error("run", digital.program, "--input", folder, "--labels", labels)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"1\n" * 39, "39 labels, and there are more samples"),
        (b"1\n" * 41, "41 labels for 40 samples"),
        (b"10\n" * 40, "class 10"),
        (b"1\n2\ncoat\n", ":3: 'coat' is not a class"),
        ("1\n2\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_wrong_labels_are_refused(cimc, digital, few, text, words):
    (labels := cimc.path(".txt")).write_bytes(text)
    assert words in cimc.error("run", digital.program, "--input", few.data, "--labels", labels)
