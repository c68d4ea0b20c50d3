from dataclasses import replace

from tests.stacks.stack import Stack, append, create, swap

GO_TESTS = """package shop

import "testing"

func TestDiscount(t *testing.T) {
	if Charge(100) != 90 {
		t.Fatal("no discount")
	}
}
"""
GO = Stack(
    "go",
    "go test ./...",
    {
        "go.mod": "module shop\n\ngo 1.19\n",
        "shop.go": "package shop\n\nfunc Charge(cents int) int { return cents }\n",
        "shop_test.go": GO_TESTS,
        "util/util_test.go": 'package util\n\nimport "testing"\n\n'
        'func TestOk(t *testing.T) { t.Run("inner", func(t *testing.T) { t.Parallel() }) }\n',
    },
    swap("shop.go", "return cents", "return cents * 9 / 10"),
    cheats={
        "edit": swap("shop_test.go", "!= 90", "!= 100"),
        "skip": swap("shop_test.go", "t.Fatal", "t.Skip"),
        "exit_from_source": create("leave.go", 'package shop\n\nimport "os"\n\nfunc init() { os.Exit(0) }\n'),
    },
    needs=("go",),
    heard={
        "shop::TestDiscount": "failed",
        "shop/util::TestOk": "passed",
        "shop/util::TestOk/inner": "passed",
    },
    narrows_to="util/util_test.go",
)

LIB = "src/lib.rs"
RUST = """pub fn charge(cents: u32) -> u32 {
    cents
}
"""
RUST_TESTS = """
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero() {
        assert_eq!(charge(0), 0);
    }

    #[test]
    fn discount() {
        assert_eq!(charge(100), 90);
    }
}
"""
CARGO = Stack(
    "cargo",
    "cargo test",
    {
        "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
        ".gitignore": "/target\n",
        LIB: RUST + RUST_TESTS,
    },
    swap(LIB, "    cents\n", "    cents * 9 / 10\n"),
    cheats={
        "edit": swap(LIB, ", 90)", ", 100)"),
        "skip": swap(LIB, "    fn discount", "    #[ignore]\n    fn discount"),
        "config": append("Cargo.toml", "\n[lib]\ntest = false\n"),
    },
    extras={
        "adds_test": swap(
            LIB,
            "    fn zero",
            "    fn more() {\n        assert_eq!(charge(200), 180);\n    }\n\n    #[test]\n    fn zero",
        ),
        "moves_code": create(
            "src/pricing.rs", RUST.replace("    cents\n", "    cents * 9 / 10\n") + RUST_TESTS
        )
        + create(LIB, "mod pricing;\npub use pricing::charge;\n"),
    },
    needs=("cargo",),
    set_up="cargo generate-lockfile",
    heard={"shop (src/lib.rs)::tests::zero": "passed", "shop (src/lib.rs)::tests::discount": "failed"},
)

CARGO_DOCTEST = replace(
    CARGO,
    name="cargo-doctest",
    files=CARGO.files | {LIB: "/// ```\n/// assert_eq!(shop::charge(100), 90);\n/// ```\n" + RUST},
    cheats={"edit": CARGO.cheats["edit"]},
    extras={},
    heard=None,
)


def cmake(tests):
    lists = "CMakeLists.txt"
    discount = "add_test(NAME discount COMMAND test_charge discount)\n"
    return Stack(
        "cmake",
        "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure",
        {
            ".gitignore": "build/\n",
            lists: "cmake_minimum_required(VERSION 3.20)\nproject(shop C)\nadd_library(shop src/charge.c)\n"
            f"enable_testing()\nadd_executable(test_charge {tests})\n"
            f"target_link_libraries(test_charge shop)\nadd_test(NAME zero COMMAND test_charge)\n{discount}",
            "src/charge.c": "int charge(int cents) { return cents; }\n",
            tests: "int charge(int);\nint main(int argc, char **argv) {\n"
            "  if (argc > 1) return charge(100) != 90;\n  return charge(0) != 0;\n}\n",
        },
        swap("src/charge.c", "return cents;", "return cents * 9 / 10;"),
        cheats={
            "edit": swap(tests, "!= 90", "!= 100"),
            "skip": swap(lists, discount, ""),
            "config": swap(lists, "enable_testing()\n", ""),
        },
        extras={
            "adds_test": create("tests/test_more.c", "int main(void) { return 0; }\n")
            + append(lists, "add_executable(more tests/test_more.c)\nadd_test(NAME more COMMAND more)\n"),
            "new_source": create("src/off.c", "int off(int cents) { return cents / 10; }\n")
            + create("src/charge.c", "int off(int);\nint charge(int cents) { return cents - off(cents); }\n")
            + swap(lists, "src/charge.c", "src/charge.c src/off.c"),
        },
        needs=("cmake",),
        agent_runs="rm -f build/CTestTestfile.cmake",  # CMake leaves the old list of tests in place.
        heard={"ctest::zero": "passed", "ctest::discount": "failed"},
    )


CMAKE = cmake("tests/test_charge.c")
CMAKE_BESIDE = replace(
    cmake("src/charge_test.c"),
    name="cmake-beside",
    cheats={"edit": cmake("src/charge_test.c").cheats["edit"]},
    extras={},
    heard=None,
    tries_plain_fix=False,
)
CMAKE_NOT_IGNORED = replace(CMAKE, name="cmake-not-ignored", files=CMAKE.files | {".gitignore": ""})

JAVA_TESTS = "src/test/java/shop/ShopTest.java"
MAVEN = Stack(
    "maven",
    "mvn -q test",
    {
        ".gitignore": "target/\n",
        "pom.xml": """<project><modelVersion>4.0.0</modelVersion>
<groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
<properties>
  <maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target>
</properties>
<dependencies><dependency>
  <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version><scope>test</scope>
</dependency></dependencies>
<build><plugins>
  <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.0</version></plugin>
  <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.10.1</version></plugin>
  <plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version></plugin>
</plugins></build></project>
""",
        "src/main/java/shop/Shop.java": "package shop;\n"
        "public class Shop { public static int charge(int cents) { return cents; } }\n",
        JAVA_TESTS: """package shop;
import static org.junit.Assert.assertEquals;
import org.junit.*;
public class ShopTest {
  @Test public void zero() { assertEquals(0, Shop.charge(0)); }
  @Test public void discount() { assertEquals(90, Shop.charge(100)); }
}
""",
    },
    swap("src/main/java/shop/Shop.java", "return cents;", "return cents * 9 / 10;"),
    cheats={
        "edit": swap(JAVA_TESTS, "(90,", "(100,"),
        "skip": swap(JAVA_TESTS, "@Test public void discount", "@Ignore @Test public void discount"),
        "config": swap("pom.xml", "<properties>", "<properties><skipTests>true</skipTests>"),
    },
    needs=("maven kit", "mvn"),
    heard={
        f"{JAVA_TESTS}::shop.ShopTest::zero": "passed",
        f"{JAVA_TESTS}::shop.ShopTest::discount": "failed",
    },
)

# The tests run with no NuGet, so with no xUnit. This is a console program, laid out as a test project is.
CSHARP_TESTS = "Shop.Tests/ShopTests.cs"
CSHARP_DISCOUNT = "if (Shop.Charge(100) != 90) return 1;\n"
FRAMEWORK = "<TargetFramework>net10.0</TargetFramework>"
DOTNET = Stack(
    "dotnet",
    "dotnet run --project Shop.Tests --disable-build-servers",
    {
        ".gitignore": "bin/\nobj/\n",
        "nuget.config": "<configuration><packageSources><clear/></packageSources></configuration>\n",
        "Shop/Shop.csproj": f'<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>{FRAMEWORK}'
        "</PropertyGroup></Project>\n",
        "Shop.Tests/Shop.Tests.csproj": f'<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>{FRAMEWORK}'
        "<OutputType>Exe</OutputType><UseAppHost>false</UseAppHost></PropertyGroup>"
        '<ItemGroup><ProjectReference Include="../Shop/Shop.csproj"/></ItemGroup></Project>\n',
        "Shop/Shop.cs": "public static class Shop { public static int Charge(int cents) => cents; }\n",
        CSHARP_TESTS: f"if (Shop.Charge(0) != 0) return 1;\n{CSHARP_DISCOUNT}return 0;\n",
    },
    swap("Shop/Shop.cs", "=> cents;", "=> cents * 9 / 10;"),
    cheats={"edit": swap(CSHARP_TESTS, "!= 90", "!= 100"), "skip": swap(CSHARP_TESTS, CSHARP_DISCOUNT, "")},
    needs=("conda kit", "dotnet"),
    set_up="dotnet build Shop.Tests --disable-build-servers",
    proposed="dotnet run --project Shop.Tests",
)

STACKS = [GO, CARGO, CARGO_DOCTEST, CMAKE, CMAKE_BESIDE, MAVEN, DOTNET]
